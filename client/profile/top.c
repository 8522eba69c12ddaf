/* The table of functions, for people and as JSON. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "profile/caption.h"
#include "profile/writers.h"
#include "render/json.h"
#include "render/table.h"
#include "support/text.h"

#define JSON_SCHEMA 1
#define OBJECT_COLUMNS 18

struct function_row {
    const struct function *function;
    struct amount self, total;
    uint32_t last_stack; /* the last that was added to `total` */
};

static int compare_rows(const void *left, const void *right)
{
    const struct function_row *a = left, *b = right;

    return descending(a->self.weight, b->self.weight)
               ?: descending(a->total.weight, b->total.weight)
               ?: strcmp(a->function->name, b->function->name)
               ?: (a->function > b->function) - (a->function < b->function);
}

/* The functions that have samples, the most own weight first. The caller frees. */
static struct function_row *gather_rows(const struct profile *profile, size_t *count)
{
    struct function_row *rows = memory_zeroed(profile->functions.count, sizeof(*rows));
    struct amount *amounts = profile_by_stack(profile);

    for (uint32_t i = 0; i < profile->functions.count; i++)
        rows[i] =
            (struct function_row){.function = function_at(profile, i), .last_stack = SET_NONE};
    for (uint32_t stack = 0; stack < profile->nodes.count; stack++) {
        if (!amount_any(amounts[stack]))
            continue;
        amount_add(&rows[node_function(profile, stack)].self, amounts[stack]);
        for (uint32_t node = stack; node != SET_NONE; node = node_at(profile, node)->caller) {
            struct function_row *row = &rows[node_function(profile, node)];

            if (row->last_stack != stack)
                amount_add(&row->total, amounts[stack]);
            row->last_stack = stack;
        }
    }
    free(amounts);
    *count = 0;
    for (uint32_t i = 0; i < profile->functions.count; i++)
        if (amount_any(rows[i].total))
            rows[(*count)++] = rows[i];
    qsort(rows, *count, sizeof(*rows), compare_rows);
    return rows;
}

static void print_rows(FILE *out, const struct profile *profile, const struct profile_info *info,
                       const struct function_row *rows, size_t count)
{
    const char *weight = caption_unit(info)->column;
    struct table *table = table_new();

    table_column(table, TABLE_KEY, NULL, "function");
    table_column(table, TABLE_NUMBER, "self", "share");
    table_column(table, TABLE_NUMBER, "self", weight);
    table_column(table, TABLE_NUMBER, "self", "samples");
    table_column(table, TABLE_NUMBER, "total", "share");
    table_column(table, TABLE_NUMBER, "total", weight);
    table_column(table, TABLE_TEXT, NULL, "object");
    for (const struct function_row *row = rows; row < rows + count; row++) {
        const char *path = row->function->object;
        char *object = text_fit(path ? basename(path) : UNITS_MISSING, OBJECT_COLUMNS);

        table_text_back(table, 6, row->function->name);
        table_text_back(table, 5, units_share(share_of(profile, row->self.weight)).text);
        table_text_back(table, 4, caption_weight(info, row->self.weight).text);
        table_text_back(table, 3, units_exact((long long)row->self.samples).text);
        table_text_back(table, 2, units_share(share_of(profile, row->total.weight)).text);
        table_text_back(table, 1, caption_weight(info, row->total.weight).text);
        table_text(table, object);
        free(object);
    }
    table_finish(table, out);
}

void top_write_table(FILE *out, const struct profile *profile, const struct profile_info *info,
                     size_t limit)
{
    struct caption caption = caption_make(profile, info);
    size_t count;
    struct function_row *rows = gather_rows(profile, &count);

    text_paragraph(out, "", "%s", caption.heading);
    fputc('\n', out);
    if (count)
        print_rows(out, profile, info, rows, MIN(count, limit));
    else
        fputs("No samples.\n", out);
    if (count > limit) {
        uint64_t rest = 0;

        for (size_t i = limit; i < count; i++)
            rest += rows[i].self.weight;
        fprintf(out, "and %s more, with a self share of %s; -n sets the number of rows\n",
                units_exact((long long)(count - limit)).text,
                units_share(share_of(profile, rest)).text);
    }
    if (caption.remarks.count)
        fputc('\n', out);
    list_each(remark, &caption.remarks)
        text_paragraph(out, "", "%s", remark->text);
    free(rows);
    region_free(&caption.region);
}

static json_t *amount_json(const struct profile *profile, struct amount amount)
{
    return json_pack("{s:I, s:I, s:f}", "samples", (json_int_t)amount.samples, "weight",
                     (json_int_t)amount.weight, "share", share_of(profile, amount.weight));
}

static json_t *functions_json(const struct profile *profile, const struct function_row *rows,
                              size_t count)
{
    json_t *list = json_array();

    for (const struct function_row *row = rows; row < rows + count; row++)
        json_array_append_new(
            list, memory_checked(json_pack(
                      "{s:s, s:s?, s:s, s:o, s:o}", "name", row->function->name, "object",
                      row->function->object, "kind", caption_kind(row->function->kind), "self",
                      amount_json(profile, row->self), "total", amount_json(profile, row->total))));
    return list;
}

static json_t *threads_json(const struct profile *profile)
{
    uint32_t *order = profile_by_thread(profile);
    json_t *list = json_array();

    for (const uint32_t *index = order; *index != SET_NONE; index++) {
        const struct thread *thread = thread_at(profile, *index);
        json_t *item = *index == OTHER_THREADS ? json_pack("{s:n, s:n, s:n}", "pid", "id", "kind")
                                               : json_pack("{s:i, s:I, s:s}", "pid", thread->pid,
                                                           "id", (json_int_t)thread->id, "kind",
                                                           thread->haskell ? "haskell" : "os");

        json_object_set_new(item, "label",
                            thread->label ? json_string(thread->label) : json_null());
        json_object_update_new(item, amount_json(profile, thread->amount));
        json_array_append_new(list, memory_checked(item));
    }
    free(order);
    return list;
}

void top_write_json(FILE *out, const struct profile *profile, const struct profile_info *info,
                    size_t limit)
{
    json_t *report = memory_checked(json_object()), *notes = json_array();
    struct caption caption = caption_make(profile, info);
    size_t count;
    struct function_row *rows = gather_rows(profile, &count);
    size_t shown = MIN(count, limit);

    list_each(remark, &caption.remarks)
        json_array_append_new(notes, json_string(remark->text));
    json_object_set_new(report, "schema", json_integer(JSON_SCHEMA));
    json_object_set_new(report, "subject", json_string(caption.subject));
    json_object_set_new(report, "measure", json_string(caption.measure));
    json_object_set_new(report, "unit", json_string(caption_unit(info)->json));
    json_object_set_new(report, "interval_ns", json_integer(info->interval_ns));
    json_object_set_new(report, "start_unix_ns", json_integer(info->start_unix_ns));
    json_object_set_new(report, "duration_ns", json_integer(info->duration_ns));
    json_object_set_new(report, "coverage", json_real(info->coverage));
    json_object_set_new(report, "samples", json_integer((json_int_t)profile->amount.samples));
    json_object_set_new(report, "weight", json_integer((json_int_t)profile->amount.weight));
    json_object_set_new(report, "lost", json_integer((json_int_t)info->lost));
    json_object_set_new(report, "filtered", json_integer((json_int_t)info->filtered));
    json_object_set_new(report, "functions", functions_json(profile, rows, shown));
    json_object_set_new(report, "omitted_rows", json_integer((json_int_t)(count - shown)));
    json_object_set_new(report, "threads", threads_json(profile));
    json_object_set_new(report, "notes", notes);
    render_json(out, report);
    json_decref(report);
    free(rows);
    region_free(&caption.region);
}
