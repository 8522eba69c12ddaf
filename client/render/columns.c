#include <string.h>

#include "render/parts.h"
#include "report/forks.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/responses.h"
#include "report/stats.h"

const char *columns_thread_name(const struct report *report, const struct row_thread *thread,
                                const char *if_absent)
{
    const char *label = thread->label ?: "";

    if (!thread->present)
        return if_absent;
    if (number_known(thread->id))
        return region_format(report->region, "%s%s%s", units_id(thread->id, "").text,
                             *label ? " " : "", label);
    return region_format(report->region, "%s%s", *label ? label : "(no label)",
                         thread->kind ? " (folded)" : "");
}

const char *columns_row_name(const struct report *report, const struct row *row)
{
    const char *thread = columns_thread_name(report, &row->thread, "");
    bool pid = report->processes.count > 1 && number_known(row->pid);

    return region_format(report->region, "%s%s%s%s%s", columns_tag(row->tag), *thread ? " on " : "",
                         thread, pid ? " of pid " : "", pid ? units_id(row->pid, "").text : "");
}

struct figure columns_runtime(const char *runtime, const char *version)
{
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%s%s%s",
             runtime && strcmp(runtime, "ghc") == 0 ? "GHC" : runtime ?: "",
             version && *version ? " " : "", version ?: "");
    return figure;
}

struct table *columns_start(FILE *out, const struct report *report)
{
    const struct rows *rows = &report->windows;
    struct table *table = table_new();

    fputc('\n', out);
    table_column(table, TABLE_KEY, NULL, "tag");
    list_each(row, rows)
        table_text(table, columns_tag(row->tag));
    columns_pid(table, report, rows);
    if (list_any(row, rows, row->thread.present)) {
        table_column(table, TABLE_KEY, NULL, "thread");
        list_each(row, rows)
            table_text(table, columns_thread_name(report, &row->thread, ""));
    }
    return table;
}

struct figure columns_figure(const struct report *report, const struct row *row, const char *metric,
                             enum stat_id stat)
{
    const struct stats *stats = row_stats(row, metric);
    double value = stats_get(stats, stat);
    struct figure figure = units_amount(value, report_text(&report->units, metric));

    if (!stats)
        return figure;
    if (reduced_lacks(row, metric) || responses_lack(row, metric))
        return units_marked(stat == STAT_TOTAL ? ">" : "~", figure);
    return units_rough(number_known(stats->of[STAT_COUNTED_SHARE]) || stats->estimated ||
                           probes_rough(row, metric),
                       figure);
}

struct figure columns_self_figure(const struct row *row, const char *metric)
{
    struct figure figure = units_time(number_get(rows_self(row, metric)));

    if (responses_lack(row, metric))
        return units_marked(">", figure);
    return units_rough(reduced_sampled(row_stats(row, metric)), figure);
}

const char *columns_metric_title(const struct report *report, const char *metric)
{
    const struct rows *rows = &report->windows;
    bool own = forks_leader(metric) && reduced_any(rows) && forks_possible(rows);

    return region_format(report->region, "%s%s", own ? "own " : "", metrics_title(metric));
}

struct figure columns_stat_title(const struct report *report, enum stat_id stat)
{
    struct figure title;

    snprintf(title.text, sizeof(title.text), "%s%s",
             stat == STAT_P999 ? "p99.9" : stats_names[stat],
             report->biased && stat >= STAT_P50 && stat <= STAT_P999 ? "*" : "");
    return title;
}

void columns_stat(struct table *table, const struct report *report, const struct rows *rows,
                  const char *group, const char *title, const char *metric, enum stat_id stat)
{
    table_column(table, TABLE_NUMBER, group, title ?: columns_stat_title(report, stat).text);
    list_each(row, rows)
        table_text(table, columns_figure(report, row, metric, stat).text);
}

void columns_self(struct table *table, const struct rows *rows, const char *group,
                  const char *metric)
{
    if (!list_any(
            row, rows,
            islessgreater(number_get(rows_self(row, metric)), row_get(row, metric, STAT_TOTAL))))
        return;
    table_column(table, TABLE_NUMBER, group, "self");
    list_each(row, rows)
        table_text(table, columns_self_figure(row, metric).text);
}

struct figure columns_probe_share(const struct probe_cost *probes)
{
    struct figure figure = {""};

    if (number_get(probes->share[TIMED_WALL]) > PROBES_NOTABLE_SHARE)
        return units_share(number_get(probes->share[TIMED_WALL]));
    if (probes_notable(probes))
        snprintf(figure.text, sizeof(figure.text), "%.0f%% of cpu",
                 100 * number_get(probes->share[TIMED_CPU]));
    return figure;
}

bool columns_any_probes(const struct rows *rows)
{
    return list_any(row, rows, probes_notable(&row->probes));
}

void columns_probes(struct table *table, const struct rows *rows)
{
    if (!columns_any_probes(rows))
        return;
    table_column(table, TABLE_NUMBER, NULL, "probes");
    list_each(row, rows)
        table_text(table, columns_probe_share(&row->probes).text);
}

void columns_ratios(struct table *table, const struct report *report)
{
    struct strings names = {0};

    list_each(row, &report->windows)
        list_each(ratio, &row->ratios)
            list_obtain(report->region, &names, ratio->name);
    list_each(name, &names) {
        bool rate = strncmp(name->text, "ipc", 3) != 0;
        const char *group = name->text[0] == 'c' ? "cache" : "branch";

        table_column(table, TABLE_NUMBER, rate ? group : NULL,
                     region_format(report->region, "%s%s", rate ? "miss rate" : "IPC",
                                   strchrnul(name->text, ':')));
        list_each(row, &report->windows) {
            double ratio = report_number(&row->ratios, name->text);

            if (rate || isnan(ratio))
                table_text(table, units_share(ratio).text);
            else
                table_cell(table, "%.2f", ratio);
        }
    }
}

static void add_usual(struct stat_columns *columns, const struct report *report,
                      struct stat_column column)
{
    LIST_ADD_NEW(report->region, columns,
                 forks_leading(&report->windows, column.metric) ?: column.metric, column.stat);
}

struct stat_columns columns_choose(const struct report *report, const struct view *view)
{
    static const enum stat_id each[] = {STAT_TOTAL, STAT_MEAN, STAT_P50, STAT_P99, STAT_MAX};
    static const struct stat_column usual[] = {{"cpu_ns", STAT_TOTAL},    {"cpu_ns", STAT_MEAN},
                                               {"wall_ns", STAT_MEAN},    {"wall_ns", STAT_P50},
                                               {"wall_ns", STAT_P99},     {"wall_ns", STAT_MAX},
                                               {"alloc_bytes", STAT_MEAN}};
    struct stat_columns columns = {0};

    if (view->metrics || view->narrowed) {
        list_each(unit, &report->units)
            for (size_t i = 0; i < sizeof(each) / sizeof(*each); i++)
                LIST_ADD_NEW(report->region, &columns, unit->name, each[i]);
    } else {
        for (size_t i = 0; i < sizeof(usual) / sizeof(*usual); i++)
            add_usual(&columns, report, usual[i]);
        /* A total that leaves out windows needs one beside it that has them all. */
        if (forks_any(&report->windows) && forks_leading(&report->windows, "cpu_ns") &&
            forks_missing(&report->windows, "cpu_with_forks_ns") > 0)
            LIST_ADD_NEW(report->region, &columns, "cpu_ns", STAT_TOTAL);
    }
    list_keep(column, &columns, rows_measured(&report->windows, column->metric));
    return columns;
}
