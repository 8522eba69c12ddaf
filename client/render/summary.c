/* The tables of `windows` without --detail. */
#include <string.h>

#include "render/parts.h"
#include "support/field.h"

struct part {
    const char *metric, *title;
};

static const struct part wall_parts[] = {{"cpu_ns", "on cpu"},
                                         {"runqueue_ns", "runqueue"},
                                         {"blocked_ns", "blocked"},
                                         {"gc_ns", "gc"},
                                         {NULL, NULL}};

static const struct part blocked_parts[] = {{"blocked_mvar_ns", "MVar"},
                                            {"blocked_stm_ns", "STM"},
                                            {"blocked_io_ns", "I/O"},
                                            {"blocked_delay_ns", "delay"},
                                            {"blocked_foreign_ns", "foreign call"},
                                            {"blocked_other_ns", "other"},
                                            {NULL, NULL}};

static const struct part process_parts[] = {{"process_cpu_ns", "cpu"},
                                            {"process_user_ns", "user"},
                                            {"process_system_ns", "system"},
                                            {NULL, NULL}};

static double total_of(const json_t *row, const char *metric)
{
    return field_number(rows_stats(row, metric), "total");
}

static struct table *start_table(FILE *out, const json_t *report, const json_t *rows)
{
    struct table *table = table_new();

    fputc('\n', out);
    columns_keys(table, report, rows);
    return table;
}

/* `stats` ends with NULL. */
static void add_metric(struct table *table, const json_t *report, const char *metric,
                       const char *const *stats)
{
    const json_t *rows = json_object_get(report, "windows"), *row;
    size_t i, count = 0;

    if (!columns_measured(rows, metric))
        return;
    for (; stats[count]; count++)
        columns_stat(table, report, NULL, metrics_title(metric), stats[count], metric,
                     stats[count]);
    json_array_foreach(rows, i, row)
        for (size_t c = 0; c < count; c++)
            table_text_back(table, count - 1 - c,
                            columns_figure(report, row, metric, stats[c]).text);
}

size_t summary_ratio_columns(struct table *table, const json_t *rows)
{
    json_t *names = json_object(), *value;
    const json_t *row;
    const char *name;
    size_t i, count;

    json_array_foreach(rows, i, row)
        json_object_update(names, json_object_get(row, "ratios"));
    json_object_foreach(names, name, value) {
        bool rate = strncmp(name, "ipc", 3) != 0;
        char title[METRICS_NAME_BYTES];

        snprintf(title, sizeof(title), "%s%s", rate ? "miss rate" : "IPC", strchrnul(name, ':'));
        table_column(table, TABLE_NUMBER,
                     !rate            ? NULL
                     : name[0] == 'c' ? "cache"
                                      : "branch",
                     title);
        json_array_foreach(rows, i, row) {
            const json_t *ratios = json_object_get(row, "ratios");

            if (!field_present(ratios, name))
                table_cell(table, UNITS_MISSING);
            else if (rate)
                table_text(table, units_share(field_number(ratios, name)).text);
            else
                table_cell(table, "%.2f", field_number(ratios, name));
        }
    }
    count = json_object_size(names);
    json_decref(names);
    return count;
}

double summary_split_wall_ns(const json_t *row)
{
    double sum = 0;

    if (field_number(rows_stats(row, "wall_ns"), "count") ==
        field_number(rows_stats(row, "cpu_ns"), "count"))
        return total_of(row, "wall_ns");
    for (const struct part *part = wall_parts; part->metric; part++)
        sum += total_of(row, part->metric);
    return sum;
}

static const struct part *largest_cause(const json_t *row, const struct part *except)
{
    const struct part *largest = blocked_parts + (except == blocked_parts);

    for (const struct part *part = blocked_parts; part->metric; part++)
        if (part != except && total_of(row, part->metric) > total_of(row, largest->metric))
            largest = part;
    return largest;
}

/* The one cause of nearly all the blocked time, or the two largest with their shares of it. */
static void add_blocked_cell(struct table *table, const json_t *row)
{
    const struct part *first = largest_cause(row, NULL), *second = largest_cause(row, first);
    double whole = total_of(row, "blocked_ns");

    if (whole <= 0 || total_of(row, first->metric) <= 0)
        table_text(table, "");
    else if (total_of(row, first->metric) >= 0.95 * whole)
        table_text(table, first->title);
    else
        table_cell(table, "%s %.0f%%, %s %.0f%%", first->title,
                   100 * total_of(row, first->metric) / whole, second->title,
                   100 * total_of(row, second->metric) / whole);
}

/* Returns whether some row says what it blocked on. */
static bool add_wall_shares(struct table *table, const json_t *rows)
{
    const char *shown[sizeof(wall_parts) / sizeof(*wall_parts)];
    size_t i, count = 0;
    bool causes = false;
    const json_t *row;

    for (const struct part *part = wall_parts; part->metric; part++)
        if (columns_measured(rows, part->metric)) {
            table_column(table, TABLE_NUMBER, "where it went", part->title);
            shown[count++] = part->metric;
        }
    json_array_foreach(rows, i, row) {
        double whole_ns = summary_split_wall_ns(row);

        for (size_t c = 0; c < count; c++) {
            const json_t *stats = rows_stats(row, shown[c]);

            table_text_back(table, count - 1 - c,
                            stats && whole_ns > 0
                                ? units_share(field_number(stats, "total") / whole_ns).text
                                : UNITS_MISSING);
        }
        if (!causes && total_of(row, "blocked_ns") > 0)
            causes = total_of(row, largest_cause(row, NULL)->metric) > 0;
    }
    return causes;
}

static void print_wall_split(FILE *out, const json_t *report, const json_t *rows)
{
    struct table *table = start_table(out, report, rows);
    const json_t *row;
    size_t i;

    columns_stat(table, report, rows, "wall", "total", "wall_ns", "total");
    columns_self(table, rows, "wall", "wall_ns");
    if (add_wall_shares(table, rows)) {
        table_column(table, TABLE_TEXT, NULL, "blocked on");
        json_array_foreach(rows, i, row)
            add_blocked_cell(table, row);
    }
    table_finish(table, out);
}

static void print_whole_process(FILE *out, const json_t *report, const json_t *rows)
{
    static const char *const group = "whole process, mean", *const split = "of that cpu";
    struct table *table = start_table(out, report, rows);
    const json_t *row;
    size_t i;

    for (const struct part *part = process_parts; part->metric; part++)
        if (columns_measured(rows, part->metric))
            columns_stat(table, report, rows, group, part->title, part->metric, "mean");
    if (columns_measured(rows, "gc_cpu_ns") && columns_measured(rows, "rts_cpu_ns")) {
        table_column(table, TABLE_NUMBER, split, "threads");
        json_array_foreach(rows, i, row) {
            double rest = field_number(rows_stats(row, "process_cpu_ns"), "mean") -
                          field_number(rows_stats(row, "gc_cpu_ns"), "mean") -
                          field_number(rows_stats(row, "rts_cpu_ns"), "mean");

            table_text(table, rows_stats(row, "gc_cpu_ns") && rows_stats(row, "rts_cpu_ns")
                                  ? units_time(rest > 0 ? rest : 0).text
                                  : UNITS_MISSING);
        }
        columns_stat(table, report, rows, split, "gc", "gc_cpu_ns", "mean");
        columns_stat(table, report, rows, split, "runtime", "rts_cpu_ns", "mean");
    }
    table_finish(table, out);
}

static void print_counters(FILE *out, const json_t *report, const json_t *rows)
{
    struct table *table = NULL;
    const char *metric;
    json_t *unit;

    json_object_foreach(json_object_get(report, "units"), metric, unit) {
        if (metrics_find_builtin(metric) || !columns_measured(rows, metric))
            continue;
        if (!table)
            table = start_table(out, report, rows);
        columns_stat(table, report, rows, "mean per window", metric, metric, "mean");
    }
    if (table) {
        summary_ratio_columns(table, rows);
        table_finish(table, out);
    }
}

void summary_print(FILE *out, const json_t *report, const struct view *view)
{
    const json_t *rows = json_object_get(report, "windows"), *row;
    struct table *table = start_table(out, report, rows);
    const char *metric;
    json_t *unit;
    size_t i;

    table_column(table, TABLE_NUMBER, NULL, "count");
    json_array_foreach(rows, i, row)
        table_text(table, units_exact(field_integer(row, "count")).text);
    if (view->metrics || view->narrowed) {
        json_object_foreach(json_object_get(report, "units"), metric, unit)
            add_metric(table, report, metric,
                       (const char *const[]){"total", "mean", "p50", "p99", "max", NULL});
        summary_ratio_columns(table, rows);
        table_finish(table, out);
        return;
    }
    add_metric(table, report, "cpu_ns", (const char *const[]){"total", "mean", NULL});
    add_metric(table, report, "wall_ns", (const char *const[]){"mean", "p50", "p99", "max", NULL});
    add_metric(table, report, "alloc_bytes", (const char *const[]){"mean", NULL});
    table_finish(table, out);
    print_wall_split(out, report, rows);
    print_counters(out, report, rows);
    if (columns_measured(rows, "process_cpu_ns"))
        print_whole_process(out, report, rows);
}
