#include "saved/fit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report/report.h"
#include "support/field.h"
#include "support/memory.h"

enum rows_by saved_rows_by(const json_t *report)
{
    const json_t *rows = json_object_get(report, "windows"), *row;
    enum rows_by by = ROWS_BY_THREAD;
    size_t i;

    json_array_foreach(rows, i, row) {
        const json_t *thread = json_object_get(row, "thread");

        if (!json_is_object(thread))
            return ROWS_BY_TAG;
        if (!field_present(thread, "kind"))
            by = ROWS_BY_LABEL;
    }
    return by;
}

bool saved_shows_threads(const json_t *report)
{
    const json_t *process;
    size_t i;

    if (!field_present(report, "windows"))
        return true;
    if (json_array_size(json_object_get(report, "windows")) > 0 ||
        !field_present(report, "threads"))
        return false;
    json_array_foreach(json_object_get(report, "processes"), i, process)
        if (strcmp(field_text(process, "runtime"), "ghc") == 0)
            return true;
    return false;
}

static bool accounts_for(const json_t *report, const char *typed)
{
    return metrics_find(json_object_get(report, "units"), typed) ||
           metrics_find(json_object_get(report, "unavailable"), typed);
}

/* Whether it was saved with --metric, and so lacks a metric that every report has or explains. */
static bool is_narrowed(const json_t *report)
{
    for (const struct metric *metric = metrics_builtin; metric->name; metric++)
        if (!metric->absent && !accounts_for(report, metric->name))
            return true;
    return false;
}

static char *lack_of(const json_t *report, const char *option, const char *typed)
{
    char *list = memory_format("%s", ""), *problem;
    const char *name;
    json_t *unit;

    json_object_foreach(json_object_get(report, "units"), name, unit) {
        char *longer = memory_format("%s%s%s", list, *list ? ", " : "", metrics_title(name));

        free(list);
        list = longer;
    }
    problem = memory_format("%s: it holds no metric '%s'; it has %s", option, typed,
                            *list ? list : "none");
    free(list);
    return problem;
}

static bool has_histograms(const json_t *rows)
{
    const json_t *row;
    const char *name;
    json_t *stats;
    size_t i;

    json_array_foreach(rows, i, row)
        json_object_foreach(json_object_get(row, "metrics"), name, stats)
            if (field_present(stats, "histogram"))
                return true;
    return false;
}

static char *find_obstacle(const struct view *view, bool by_given, const json_t *report)
{
    const json_t *rows = json_object_get(report, "windows");
    enum rows_by saved_by = saved_rows_by(report);
    const char *list = view->metrics;
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed))
        if (!accounts_for(report, typed))
            return lack_of(report, "--metric", typed);
    if (view->sort_metric[0] && strcasecmp(view->sort_metric, "count") != 0 &&
        !accounts_for(report, view->sort_metric))
        return lack_of(report, "--sort", view->sort_metric);
    if (json_array_size(rows) == 0)
        return NULL;
    if (by_given && view->by < saved_by)
        return memory_format("--by %s: it was saved by %s, and its rows cannot be split again",
                             rows_by_names[view->by], rows_by_names[saved_by]);
    if (view->others && !rows_any_has(rows, "others"))
        return memory_format("--others: it was measured without --whole-process");
    if (view->histogram && !has_histograms(rows))
        return memory_format("--histogram: it holds no histograms");
    return NULL;
}

char *saved_fit_view(struct view *view, bool by_given, json_t *report)
{
    json_t *units = json_object_get(report, "units");
    enum rows_by saved_by = saved_rows_by(report);
    char *obstacle = find_obstacle(view, by_given, report);

    if (obstacle)
        return obstacle;
    if (field_integer(report, "omitted_rows") && (view->by > saved_by || view->tag))
        report_note(report, "the report was saved with -n, so a tag may lack some of its rows");
    /* The rows are left as they are. */
    if (view->by <= saved_by && saved_by != ROWS_BY_THREAD) {
        view->by = ROWS_BY_THREAD;
        view->fold = false;
    }
    if (field_true(report, "corrected"))
        view->corrected = false;
    view->narrowed = is_narrowed(report);
    if (!view->sort_metric[0] && json_object_size(units) > 0 && !json_object_get(units, "cpu_ns"))
        snprintf(view->sort_metric, sizeof(view->sort_metric), "%s",
                 json_object_iter_key(json_object_iter(units)));
    return NULL;
}
