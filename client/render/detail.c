/* The tables of --detail, one per tag and metric, and of --others, one per row. */
#include "render/parts.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/stats.h"
#include "support/text.h"

/* After -n, the total is of the rows that are left. */
static const char *row_name(const struct report *report, const struct row *row)
{
    return columns_thread_name(report, &row->thread,
                               number_or_zero(report->omitted_rows) ? "all shown" : "all");
}

static bool is_uneven(const struct row *row, const char *metric)
{
    const struct stats *stats = row_stats(row, metric);

    return stats && stats->uneven.value;
}

static void print_spread(FILE *out, const struct report *report, const struct row *row,
                         const char *metric)
{
    double outliers = row_get(row, metric, STAT_OUTLIERS);
    const char *rest = isnan(outliers) ? "outliers not known" : "no outliers";

    if (outliers > 0)
        rest = region_format(report->region, "mean %s without %s outlier%s",
                             columns_figure(report, row, metric, STAT_MEAN_WITHOUT_OUTLIERS).text,
                             units_exact(llround(outliers)).text, text_plural(llround(outliers)));
    text_paragraph(out, "  ! ", "%s: stddev is %.0f%% of the mean; median %s, %s",
                   row_name(report, row),
                   100 * row_get(row, metric, STAT_STDDEV) / row_get(row, metric, STAT_MEAN),
                   columns_figure(report, row, metric, STAT_P50).text, rest);
}

static void print_metric(FILE *out, const struct report *report, const struct rows *rows,
                         const char *metric)
{
    static const enum stat_id shown[] = {STAT_MEAN, STAT_MIN,  STAT_P50, STAT_P90,
                                         STAT_P99,  STAT_P999, STAT_MAX};
    struct table *table = table_new();

    columns_pid(table, report, rows);
    table_column(table, TABLE_KEY, NULL, "thread");
    list_each(row, rows)
        table_text(table, row_name(report, row));
    table_column(table, TABLE_NUMBER, NULL, "count");
    list_each(row, rows) {
        const struct stats *stats = row_stats(row, metric);

        table_text(table, stats ? units_number(stats->of[STAT_COUNT]).text : "0");
    }
    columns_stat(table, report, rows, NULL, NULL, metric, STAT_TOTAL);
    columns_self(table, rows, NULL, metric);
    for (size_t i = 0; i < sizeof(shown) / sizeof(*shown); i++)
        columns_stat(table, report, rows, NULL, NULL, metric, shown[i]);
    table_column(table, TABLE_NUMBER, NULL, "stddev");
    list_each(row, rows)
        table_cell(table, "%s%s", is_uneven(row, metric) ? "!" : "",
                   columns_figure(report, row, metric, STAT_STDDEV).text);
    if (probes_timed(metric) < TIMED_COUNT)
        columns_probes(table, rows);
    table_finish(table, out);
    list_each(row, rows)
        if (is_uneven(row, metric))
            print_spread(out, report, row, metric);
}

/* Appends the grand total to one tag's rows, unless there is only one. Returns the last. */
static const struct row *add_grand_total(struct region *region, struct rows *rows)
{
    if (rows->count > 1) {
        struct row *total = rows_group(region, rows, ROWS_BY_TAG).items[0];

        list_each(stats, &total->metrics)
            stats_add_spread(stats);
        list_add(region, rows, total);
    }
    return rows->items[rows->count - 1];
}

static void print_tag(FILE *out, const struct report *report, const char *tag, struct rows *rows)
{
    const struct row *total = add_grand_total(report->region, rows);
    struct named_texts zeros = {0};

    list_each(unit, &report->units)
        if (row_get(total, unit->name, STAT_TOTAL) == 0 && !reduced_lacks(total, unit->name) &&
            !reduced_sampled(row_stats(total, unit->name))) {
            list_add(report->region, &zeros, unit);
        } else if (row_stats(total, unit->name)) {
            fputc('\n', out);
            text_paragraph(out, "", "%s: %s", tag, columns_metric_title(report, unit->name));
            print_metric(out, report, rows, unit->name);
        }
    if (zeros.count) {
        fputc('\n', out);
        text_paragraph(out, "", "%s: zero in every window: %s", tag,
                       metrics_titles(report->region, &zeros));
    }
}

void detail_print(FILE *out, const struct report *report)
{
    struct row_groups tags = rows_partition(report->region, &report->windows, ROWS_BY_TAG);

    list_each(tag, &tags)
        print_tag(out, report, tag->key, &tag->rows);
    if (list_any(row, &report->windows, row->ratios.count)) {
        struct table *table = columns_start(out, report);

        columns_ratios(table, report);
        table_finish(table, out);
    }
}

static void print_others_of(FILE *out, const struct report *report, const struct row *row)
{
    const struct usages *others = &row->others;
    struct table *table = table_new();

    columns_pid(table, report, others);
    table_column(table, TABLE_KEY, NULL, "thread");
    list_each(other, others)
        table_text(table, columns_thread_name(report, &other->thread, "(the rest)"));
    for (int column = 0; column < 4; column++) {
        bool cpu = column < 2, mean = column % 2;
        double windows = mean ? number_get(row->count) : 1;

        if (!list_any(other, others, number_known(cpu ? other->cpu_ns : other->alloc_bytes)))
            continue;
        table_column(table, TABLE_NUMBER, cpu ? "cpu" : "alloc", mean ? "per window" : "total");
        list_each(other, others)
            table_text(table, cpu ? units_time(number_get(other->cpu_ns) / windows).text
                                  : units_bytes(number_get(other->alloc_bytes) / windows).text);
    }
    table_finish(table, out);
}

const char *others_why_incomplete(const struct row *row)
{
    return number_get(row->reduced.slices) > 0
               ? "These are lower bounds: the probes on slices were dropped for some windows."
               : "These are lower bounds: some windows outlasted the record of slices.";
}

void others_print(FILE *out, const struct report *report)
{
    list_each(row, &report->windows) {
        const char *name = columns_thread_name(report, &row->thread, "");

        fputc('\n', out);
        text_paragraph(out, "", "Other threads that ran during '%s'%s%s:%s", row->tag,
                       *name ? " on " : "", name,
                       row->others.count ? ""
                       : row->others.present && !(number_get(row->reduced.slices) > 0)
                           ? " none"
                           : " not measured");
        if (row->others.count)
            print_others_of(out, report, row);
        if (flag_is_false(row->others_complete))
            fprintf(out, "%s\n", others_why_incomplete(row));
    }
}
