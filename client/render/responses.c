/* The statuses of HTTP responses, in the tables. */
#include "report/responses.h"
#include "render/parts.h"

/* With more statuses than these, a table or a list has only their classes. */
#define MAX_COLUMNS 10
#define MAX_LISTED 6

void responses_column(struct table *table, const struct rows *rows)
{
    if (!list_any(row, rows, responses_count(&row->statuses, RESPONSES_SERVER_ERROR)))
        return;
    table_column(table, TABLE_NUMBER, NULL, responses_class_name(RESPONSES_SERVER_ERROR));
    list_each(row, rows) {
        int64_t failed = responses_count(&row->statuses, RESPONSES_SERVER_ERROR);

        table_text(table, failed ? units_exact(failed).text : "");
    }
}

struct named_numbers responses_listed(struct region *region, const struct named_numbers *statuses)
{
    struct named_numbers listed = {0};

    responses_add(region, &listed, statuses, statuses->count > MAX_LISTED);
    return listed;
}

static void add_tag(struct table *table, struct region *region, const struct row_group *tag,
                    const struct named_numbers *columns, bool by_class)
{
    struct named_numbers own = {0};
    size_t back = columns->count;

    list_each(row, &tag->rows)
        responses_add(region, &own, &row->statuses, by_class);
    if (!own.count)
        return;
    table_text_back(table, back, columns_tag(tag->key));
    list_each(column, columns) {
        const struct named_number *found = list_find(&own, column->name);

        table_text_back(table, --back, found ? units_number(found->value).text : "");
    }
}

void responses_print(FILE *out, const struct report *report)
{
    struct region *region = report->region;
    bool by_class;
    struct named_numbers columns = responses_sum(region, &report->windows, MAX_COLUMNS, &by_class);
    struct row_groups tags;
    struct table *table;

    if (columns.count == 1)
        fprintf(out, "\nEvery response above had the status %s.\n", columns.items[0]->name);
    if (columns.count <= 1)
        return;
    table = table_new();
    table_column(table, TABLE_KEY, NULL, "tag");
    list_each(column, &columns)
        table_column(table, TABLE_NUMBER, "statuses", column->name);
    tags = rows_partition(region, &report->windows, ROWS_BY_TAG);
    list_each(tag, &tags)
        add_tag(table, region, tag, &columns, by_class);
    fputc('\n', out);
    table_finish(table, out);
}
