/* The tables of `windows` without --detail. */
#include "render/parts.h"
#include "report/forks.h"
#include "report/reduced.h"
#include "report/responses.h"

/* The cause of waiting with the most time, or NULL if the row has no other. */
static const struct metric_info *largest_cause(const struct row *row,
                                               const struct metric_info *except)
{
    const struct metric_info *largest = NULL;

    metrics_each_part(part, METRIC_BLOCKED)
        if (part != except && row_get(row, part->name, STAT_TOTAL) >
                                  (largest ? row_get(row, largest->name, STAT_TOTAL) : -1))
            largest = part;
    return largest;
}

static bool knows_cause(const struct row *row)
{
    const struct metric_info *largest = largest_cause(row, NULL);

    return largest && row_get(row, "blocked_ns", STAT_TOTAL) > 0 &&
           row_get(row, largest->name, STAT_TOTAL) > 0;
}

/* The one cause of nearly all the blocked time, or the two largest with their shares of it. */
static void add_blocked_cell(struct table *table, const struct row *row)
{
    const struct metric_info *first = largest_cause(row, NULL), *second = largest_cause(row, first);
    double whole = row_get(row, "blocked_ns", STAT_TOTAL);

    if (!first || !knows_cause(row))
        table_text(table, "");
    else if (row_get(row, first->name, STAT_TOTAL) >= 0.95 * whole)
        table_text(table, first->part_title);
    else if (!second)
        table_cell(table, "%s %.0f%%", first->part_title,
                   100 * row_get(row, first->name, STAT_TOTAL) / whole);
    else
        table_cell(table, "%s %.0f%%, %s %.0f%%", first->part_title,
                   100 * row_get(row, first->name, STAT_TOTAL) / whole, second->part_title,
                   100 * row_get(row, second->name, STAT_TOTAL) / whole);
}

static double split_wall_ns(const struct row *row)
{
    return row_stats(row, "blocked_ns") ? rows_split_wall_ns(row) : NAN;
}

static void print_wall_split(FILE *out, const struct report *report, const struct rows *rows)
{
    struct table *table = columns_start(out, report);

    columns_stat(table, report, rows, "wall", NULL, "wall_ns", STAT_TOTAL);
    columns_self(table, rows, "wall", "wall_ns");
    /* The shares are of this time, which can lack the very windows that took longest. */
    if (list_any(row, rows, reduced_row(row))) {
        table_column(table, TABLE_NUMBER, "wall", "split");
        list_each(row, rows)
            table_text(table, units_time(split_wall_ns(row)).text);
    }
    metrics_each_part(part, METRIC_WALL) {
        if (!rows_measured(rows, part->name))
            continue;
        table_column(table, TABLE_NUMBER, "where it went", part->part_title);
        list_each(row, rows)
            table_text(table, units_rough(reduced_row(row) || responses_lack(row, part->name),
                                          units_share(rows_part_ns(row, part->name) /
                                                      rows_split_wall_ns(row)))
                                  .text);
    }
    if (list_any(row, rows, knows_cause(row))) {
        table_column(table, TABLE_TEXT, NULL, "blocked on");
        list_each(row, rows)
            add_blocked_cell(table, row);
    }
    table_finish(table, out);
}

static void print_whole_process(FILE *out, const struct report *report, const struct rows *rows)
{
    static const char *const group = "whole process, mean", *const split = "of that cpu";
    struct table *table = columns_start(out, report);

    columns_stat(table, report, rows, group, "cpu", "process_cpu_ns", STAT_MEAN);
    metrics_each_part(part, METRIC_PROCESS_CPU)
        if (rows_measured(rows, part->name))
            columns_stat(table, report, rows, group, part->part_title, part->name, STAT_MEAN);
    if (rows_measured(rows, "gc_cpu_ns") && rows_measured(rows, "rts_cpu_ns")) {
        table_column(table, TABLE_NUMBER, split, "threads");
        list_each(row, rows) {
            double rest = row_get(row, "process_cpu_ns", STAT_MEAN) -
                          row_get(row, "gc_cpu_ns", STAT_MEAN) -
                          row_get(row, "rts_cpu_ns", STAT_MEAN);

            table_text(table, units_time(rest < 0 ? 0 : rest).text);
        }
        columns_stat(table, report, rows, split, "gc", "gc_cpu_ns", STAT_MEAN);
        columns_stat(table, report, rows, split, "runtime", "rts_cpu_ns", STAT_MEAN);
    }
    table_finish(table, out);
}

/* Whether one of the other tables has it. */
static bool has_own_column(const struct rows *rows, const char *name)
{
    enum metric metric = metric_named(name);

    if (metric != METRIC_NONE && metric_table[metric].leads_for)
        return forks_leading(rows, metric_table[metric].leads_for);
    if (forks_leader(name))
        return !forks_leading(rows, name);
    return metric == METRIC_WALL || metric == METRIC_PROBE || metric == METRIC_QUEUED ||
           (metric != METRIC_NONE && (metric_table[metric].part_of != METRIC_NONE ||
                                      (metric_table[metric].needs & NEEDS_WHOLE_PROCESS)));
}

static void print_counters(FILE *out, const struct report *report, const struct rows *rows)
{
    struct table *table = NULL;

    list_each(unit, &report->units) {
        if (has_own_column(rows, unit->name) || !rows_measured(rows, unit->name))
            continue;
        table = table ?: columns_start(out, report);
        columns_stat(table, report, rows, "mean per window",
                     region_format(report->region, "%s%s", forks_leader(unit->name) ? "own " : "",
                                   metrics_title(unit->name)),
                     unit->name, STAT_MEAN);
    }
    if (table) {
        columns_ratios(table, report);
        table_finish(table, out);
    }
}

void summary_print(FILE *out, const struct report *report, const struct view *view)
{
    const struct rows *rows = &report->windows;
    struct stat_columns columns = columns_choose(report, view);
    struct table *table = columns_start(out, report);
    bool chosen = view->metrics || view->narrowed;

    table_column(table, TABLE_NUMBER, NULL, "count");
    list_each(row, rows)
        table_text(table, units_number(row->count).text);
    responses_column(table, rows);
    list_each(column, &columns)
        columns_stat(table, report, rows, columns_metric_title(report, column->metric), NULL,
                     column->metric, column->stat);
    if (chosen)
        columns_ratios(table, report);
    columns_probes(table, rows);
    table_finish(table, out);
    if (chosen)
        return;
    if (list_any(row, rows,
                 reduced_row(row) ? !isnan(rows_split_wall_ns(row))
                                  : !(number_get(row->shared) == number_get(row->count))))
        print_wall_split(out, report, rows);
    queue_print(out, report);
    print_counters(out, report, rows);
    if (rows_measured(rows, "process_cpu_ns"))
        print_whole_process(out, report, rows);
}
