/* The tables of --detail, one per tag and metric, and of --others, one per row. */
#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "report/stats.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

/* After -n, the total is of the rows that are left. */
static const char *total_name(const json_t *report)
{
    return field_integer(report, "omitted_rows") ? "all shown" : "all";
}

static void print_spread(FILE *out, const json_t *report, const json_t *row, const char *metric)
{
    const json_t *stats = rows_stats(row, metric);
    json_int_t outliers = field_integer(stats, "outliers");
    char *name = columns_thread_name(json_object_get(row, "thread"), total_name(report));
    char rest[128] = "no outliers";

    if (outliers)
        snprintf(rest, sizeof(rest), "mean %s without %s outlier%s",
                 columns_figure(report, row, metric, "mean_without_outliers").text,
                 units_exact(outliers).text, text_plural(outliers));
    if (field_true(stats, "uneven"))
        text_paragraph(out, "  ! ", "%s: stddev is %.0f%% of the mean; median %s, %s", name,
                       100 * field_number(stats, "stddev") / field_number(stats, "mean"),
                       columns_figure(report, row, metric, "p50").text, rest);
    free(name);
}

static void print_metric(FILE *out, const json_t *report, const json_t *rows, const char *metric)
{
    static const char *const stats[] = {"mean", "min", "p50", "p90", "p99", "p999", "max"};
    struct table *table = table_new();
    const json_t *row;
    size_t i;

    columns_pid(table, report, rows);
    table_column(table, TABLE_KEY, NULL, "thread");
    json_array_foreach(rows, i, row) {
        char *name = columns_thread_name(json_object_get(row, "thread"), total_name(report));

        table_text(table, name);
        free(name);
    }
    table_column(table, TABLE_NUMBER, NULL, "count");
    json_array_foreach(rows, i, row)
        table_text(table, units_exact(field_integer(rows_stats(row, metric), "count")).text);
    columns_stat(table, report, rows, NULL, "total", metric, "total");
    columns_self(table, rows, NULL, metric);
    for (i = 0; i < sizeof(stats) / sizeof(*stats); i++)
        columns_stat(table, report, rows, NULL, strcmp(stats[i], "p999") ? stats[i] : "p99.9",
                     metric, stats[i]);
    table_column(table, TABLE_NUMBER, NULL, "stddev");
    json_array_foreach(rows, i, row)
        table_cell(table, "%s%s", field_true(rows_stats(row, metric), "uneven") ? "!" : "",
                   columns_figure(report, row, metric, "stddev").text);
    table_finish(table, out);
    json_array_foreach(rows, i, row)
        print_spread(out, report, row, metric);
}

/* Appends the grand total to one tag's rows, unless there is only one. Returns the last. */
static const json_t *add_grand_total(json_t *rows)
{
    if (json_array_size(rows) > 1) {
        json_t *total = rows_group(rows, ROWS_BY_TAG), *stats;
        const char *metric;

        json_object_foreach(json_object_get(json_array_get(total, 0), "metrics"), metric, stats)
            stats_add_spread(stats);
        json_array_extend(rows, total);
        json_decref(total);
    }
    return json_array_get(rows, json_array_size(rows) - 1);
}

static void print_tag(FILE *out, const json_t *report, const char *tag, json_t *rows)
{
    const json_t *total = add_grand_total(rows);
    char *zeros = NULL;
    const char *metric;
    json_t *unit;

    json_object_foreach(json_object_get(report, "units"), metric, unit) {
        if (!rows_stats(total, metric))
            continue;
        if (field_number(rows_stats(total, metric), "total") == 0) {
            char *longer = memory_format("%s%s%s", zeros ? zeros : "", zeros ? ", " : "",
                                         metrics_title(metric));

            free(zeros);
            zeros = longer;
            continue;
        }
        fputc('\n', out);
        text_paragraph(out, "", "%s: %s", tag, metrics_title(metric));
        print_metric(out, report, rows, metric);
    }
    if (zeros) {
        fputc('\n', out);
        text_paragraph(out, "", "%s: zero in every window: %s", tag, zeros);
    }
    free(zeros);
}

void detail_print(FILE *out, const json_t *report)
{
    const json_t *rows = json_object_get(report, "windows"), *row;
    json_t *tags = rows_of_tags(rows), *group;
    const char *tag;
    size_t i;

    json_object_foreach(tags, tag, group)
        print_tag(out, report, tag, group);
    json_decref(tags);
    json_array_foreach(rows, i, row)
        if (field_present(row, "ratios")) {
            struct table *table = table_new();

            fputc('\n', out);
            columns_keys(table, report, rows);
            summary_ratio_columns(table, rows);
            table_finish(table, out);
            break;
        }
}

static void print_others_of(FILE *out, const json_t *report, const json_t *row)
{
    static const char *const columns[][3] = {{"cpu_ns", "cpu", "ns"},
                                             {"alloc_bytes", "alloc", "bytes"}};
    const json_t *others = json_object_get(row, "others"), *other;
    struct table *table = table_new();
    double count = field_number(row, "count");
    size_t i;

    columns_pid(table, report, others);
    table_column(table, TABLE_KEY, NULL, "thread");
    json_array_foreach(others, i, other) {
        char *name = columns_thread_name(json_object_get(other, "thread"), "(the rest)");

        table_text(table, name);
        free(name);
    }
    for (size_t c = 0; c < sizeof(columns) / sizeof(*columns); c++) {
        const char *key = columns[c][0], *group = columns[c][1], *unit = columns[c][2];
        bool present = false;

        json_array_foreach(others, i, other)
            present |= field_present(other, key);
        for (int each = 0; present && each < 2; each++) {
            table_column(table, TABLE_NUMBER, group, each ? "per window" : "total");
            json_array_foreach(others, i, other) {
                json_t *value = json_real(field_number(other, key) / (each ? count : 1));

                table_text(table, units_value(field_present(other, key) ? value : NULL, unit).text);
                json_decref(value);
            }
        }
    }
    table_finish(table, out);
}

void others_print(FILE *out, const json_t *report)
{
    const json_t *row;
    size_t i;

    json_array_foreach(json_object_get(report, "windows"), i, row) {
        char *name = columns_thread_name(json_object_get(row, "thread"), "");
        bool any = json_array_size(json_object_get(row, "others")) > 0;

        fputc('\n', out);
        text_paragraph(out, "", "Other threads that ran during '%s'%s%s:%s", field_text(row, "tag"),
                       *name ? " on " : "", name,
                       any                            ? ""
                       : field_present(row, "others") ? " none"
                                                      : " not measured");
        if (any)
            print_others_of(out, report, row);
        if (json_is_false(json_object_get(row, "others_complete")))
            fputs("These are lower bounds: some windows outlasted the record of slices.\n", out);
        free(name);
    }
}
