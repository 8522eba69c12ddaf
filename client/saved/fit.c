#include "saved/fit.h"

#include <stdio.h>
#include <string.h>

#include "report/report.h"

/* What its rows stand for. */
static enum rows_by saved_rows_by(const struct report *report)
{
    if (list_any(row, &report->windows, !row->thread.present))
        return ROWS_BY_TAG;
    return list_any(row, &report->windows, !row->thread.kind) ? ROWS_BY_LABEL : ROWS_BY_THREAD;
}

static bool accounts_for(const struct report *report, const char *typed)
{
    return metrics_find(&report->units, typed) || metrics_find(&report->unavailable, typed);
}

/* Whether it was saved with --metric, and so lacks a part of the wall time that every report has
 * or explains. Other metrics may be younger than the file. */
static bool is_narrowed(const struct report *report)
{
    metrics_each_part(part, METRIC_WALL)
        if (!metric_why_absent(part - metric_table) && !accounts_for(report, part->name))
            return true;
    return !accounts_for(report, "wall_ns");
}

static const char *lack_of(const struct report *report, const char *option, const char *typed)
{
    return region_format(report->region, "%s: it holds no metric '%s'; it has %s", option, typed,
                         report->units.count ? metrics_titles(report->region, &report->units)
                                             : "none");
}

static const char *find_obstacle(const struct view *view, bool by_given,
                                 const struct report *report)
{
    const struct rows *rows = &report->windows;
    enum rows_by saved_by = saved_rows_by(report);
    const char *list = view->metrics;
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed))
        if (!accounts_for(report, typed))
            return lack_of(report, "--metric", typed);
    if (view->sort_metric[0] && strcasecmp(view->sort_metric, "count") != 0 &&
        !accounts_for(report, view->sort_metric))
        return lack_of(report, "--sort", view->sort_metric);
    if (rows->count == 0)
        return NULL;
    if (by_given && view->by < saved_by)
        return region_format(report->region,
                             "--by %s: it was saved by %s, and its rows cannot be split again",
                             rows_by_names[view->by], rows_by_names[saved_by]);
    if (view->others && !list_any(row, rows, row->others.present))
        return "--others: it was measured without --whole-process";
    if (view->histogram &&
        !list_any(row, rows, list_any(stats, &row->metrics, stats->histogram.items)))
        return "--histogram: it holds no histograms";
    return NULL;
}

const char *saved_fit_view(struct view *view, bool by_given, struct report *report)
{
    enum rows_by saved_by = saved_rows_by(report);
    const char *obstacle = find_obstacle(view, by_given, report);

    if (obstacle)
        return obstacle;
    if (number_or_zero(report->omitted_rows) && (view->by > saved_by || view->tag))
        report_note(report, "the report was saved with -n, so a tag may lack some of its rows");
    /* The rows are left as they are. */
    if (view->by <= saved_by && saved_by != ROWS_BY_THREAD) {
        view->by = ROWS_BY_THREAD;
        view->fold = false;
    }
    if (report->corrected.value)
        view->corrected = false;
    view->narrowed = is_narrowed(report);
    if (!view->sort_metric[0] && report->units.count && !list_find(&report->units, "cpu_ns")) {
        snprintf(view->sort_metric, sizeof(view->sort_metric), "%s", report->units.items[0]->name);
        view->sort_stat = STAT_TOTAL;
    }
    return NULL;
}
