#include "report/forks.h"

#include <string.h>

#include "report/reduced.h"
#include "report/report.h"
#include "report/rows.h"

const char *forks_leader(const char *own)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++)
        if (strcmp(metric_table[metric].leads_for ?: "", own) == 0 && *own)
            return metric_table[metric].name;
    return NULL;
}

bool forks_is_metric(const char *name)
{
    enum metric metric = metric_named(name);

    return metric != METRIC_NONE && (metric_table[metric].needs & NEEDS_FORKS);
}

bool forks_any(const struct rows *rows)
{
    return list_any(row, rows, row_get(row, "forks", STAT_TOTAL) > 0);
}

bool forks_possible(const struct rows *rows)
{
    return forks_any(rows) || list_any(row, rows, number_get(row->reduced.forks) > 0);
}

const char *forks_leading(const struct rows *rows, const char *own)
{
    const char *leader = forks_leader(own);
    double balance = 0;

    if (!leader || !rows_measured(rows, leader))
        return NULL;
    list_each(row, rows)
        balance +=
            2 * fmax(row_get(row, leader, STAT_COUNT), 0) - fmax(row_get(row, own, STAT_COUNT), 0);
    return reduced_any(rows) && balance < 0 ? NULL : leader;
}

int64_t forks_missing(const struct rows *rows, const char *leader)
{
    enum metric metric = metric_named(leader);
    const char *own = metric == METRIC_NONE ? NULL : metric_table[metric].leads_for;
    struct number missing = {0};

    list_each(row, rows) {
        double with = fmax(row_get(row, leader, STAT_COUNT), 0);

        /* After --metric, the row's count has to stand in for that of the thread's own figure. */
        if (own && row_stats(row, own))
            number_add(&missing, number_real(row_get(row, own, STAT_COUNT) - with));
        else if (own && with > 0)
            number_add(&missing, number_real(number_get(row->count) - with));
    }
    return number_or_zero(missing);
}

void forks_fit(struct report *report, bool chosen)
{
    const struct rows *rows = &report->windows;
    bool forked = forks_any(rows), missing = forks_missing(rows, "cpu_with_forks_ns") > 0;

    if (chosen)
        return;
    if (missing && (reduced_any(rows) ? !forks_leading(rows, "cpu_ns") || !forked : !forked))
        report_note(report,
                    "%s of the window's own thread, without the threads that it forked: those "
                    "were not measured%s",
                    rows_measured(rows, "alloc_bytes") ? "cpu and alloc are those" : "cpu is that",
                    rows_measured(rows, "forks") ? " in every window" : "");
    if (missing && !reduced_any(rows) && report_has_runtime(report, "ghc") &&
        !list_find(&report->unavailable, "forks") &&
        (report->history.present || !rows_measured(rows, "forks")))
        report_note(report, "where an earlier perfd measured, forked work is outside every window, "
                            "each use of carryWindow counts as a window, and the threaded "
                            "runtime's waits for timers and I/O count as MVar or STM");
    if (forked)
        return;
    list_keep(unit, &report->units, !forks_is_metric(unit->name));
    list_each(row, rows)
        list_keep(stats, &row->metrics, !forks_is_metric(stats->metric));
}
