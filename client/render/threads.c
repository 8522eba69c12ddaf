/* The table of `threads`. */
#include "render/parts.h"
#include "support/field.h"
#include "support/text.h"

static void add_keys(struct table *table, const json_t *report, const json_t *rows)
{
    const json_t *row;
    size_t i;

    columns_pid(table, report, rows);
    table_column(table, TABLE_KEY, NULL, "thread");
    json_array_foreach(rows, i, row)
        if (field_present(row, "id"))
            table_cell(table, "%lld", field_integer(row, "id"));
        else
            table_cell(table, "(folded)");
    table_cell(table, "total");
    table_column(table, TABLE_KEY, NULL, "label");
    json_array_foreach(rows, i, row)
        table_text(table, field_text(row, "label"));
}

static void add_amount(struct table *table, const json_t *rows, const json_t *total,
                       const char *key, const char *unit)
{
    double whole = field_number(total, key);
    const json_t *row;
    size_t i;

    table_column(table, TABLE_NUMBER, NULL, metrics_title(key));
    json_array_foreach(rows, i, row)
        table_text(table, units_value(json_object_get(row, key), unit).text);
    table_text(table, units_value(json_object_get(total, key), unit).text);
    table_column(table, TABLE_NUMBER, NULL, "share");
    json_array_foreach(rows, i, row)
        table_text(table, whole > 0 && field_present(row, key)
                              ? units_share(field_number(row, key) / whole).text
                              : UNITS_MISSING);
}

static void print_table(FILE *out, const json_t *report, const json_t *rows)
{
    const json_t *total = json_object_get(report, "total"), *row;
    struct table *table = table_new();
    bool allocates = false;
    size_t i;

    add_keys(table, report, rows);
    table_column(table, TABLE_NUMBER, NULL, "slices");
    for (i = 0; i <= json_array_size(rows); i++) {
        row = i < json_array_size(rows) ? json_array_get(rows, i) : total;
        allocates |= row != total && field_present(row, "alloc_bytes");
        table_text(table, field_present(row, "slices")
                              ? units_exact(field_integer(row, "slices")).text
                              : UNITS_MISSING);
    }
    add_amount(table, rows, total, "cpu_ns", "ns");
    if (allocates)
        add_amount(table, rows, total, "alloc_bytes", "bytes");
    table_finish(table, out);
}

void threads_print(FILE *out, const json_t *report)
{
    const json_t *rows = json_object_get(report, "threads");

    fputc('\n', out);
    if (json_array_size(rows) > 0)
        print_table(out, report, rows);
    else
        fputs("No thread ran.\n", out);
    fputc('\n', out);
    threads_print_remarks(out, report);
}

void threads_print_remarks(FILE *out, const json_t *report)
{
    const json_t *gc = json_object_get(report, "gc"), *process = json_object_get(report, "process");
    json_int_t omitted = field_integer(report, "omitted_rows");

    if (omitted)
        fprintf(out, "%s more thread%s in the total.\n", units_exact(omitted).text,
                omitted == 1 ? " is" : "s are");
    if (field_present(gc, "count"))
        fprintf(out, "GC: %s collection%s, %s with the world stopped.\n",
                units_exact(field_integer(gc, "count")).text,
                text_plural(field_integer(gc, "count")),
                units_value(json_object_get(gc, "wall_ns"), "ns").text);
    if (field_present(process, "cpu_ns"))
        fprintf(out, "CPU time of the whole process%s%s: %s.\n",
                field_true(report, "biased") ? " during the bursts" : "",
                field_present(gc, "count") ? ", with GC and the runtime" : "",
                units_time(field_number(process, "cpu_ns")).text);
}
