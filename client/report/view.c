#include "report/view.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "report/report.h"
#include "report/stats.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

struct sort_key {
    const char *metric; /* NULL for the number of windows */
    const char *stat;
};

int view_parse_by(struct view *view, const char *text)
{
    for (size_t by = 0; by <= ROWS_BY_TAG; by++)
        if (strcmp(text, rows_by_names[by]) == 0) {
            view->by = by;
            return 0;
        }
    return -EINVAL;
}

int view_parse_sort(struct view *view, const char *text)
{
    static const char *const stats[] = {"total",  "count", "mean", "min", "max",
                                        "stddev", "p50",   "p90",  "p99", "p999"};
    const char *colon = strrchr(text, ':');
    size_t length = strlen(text);

    /* What follows a colon may instead be part of a counter's name, as in cycles:u. */
    view->sort_stat = NULL;
    for (size_t i = 0; colon && i < sizeof(stats) / sizeof(*stats); i++)
        if (strcasecmp(strcasecmp(colon + 1, "p99.9") == 0 ? "p999" : colon + 1, stats[i]) == 0) {
            view->sort_stat = stats[i];
            length = colon - text;
        }
    if (length == 0 || length >= sizeof(view->sort_metric))
        return -EINVAL;
    snprintf(view->sort_metric, sizeof(view->sort_metric), "%.*s", (int)length, text);
    colon = strrchr(view->sort_metric, ':');
    if (colon) {
        char base[METRICS_NAME_BYTES];

        snprintf(base, sizeof(base), "%.*s", (int)(colon - view->sort_metric), view->sort_metric);
        if (metrics_find_builtin(base))
            return -EINVAL;
    }
    return 0;
}

bool view_next_name(const char **list, char name[METRICS_NAME_BYTES])
{
    size_t length;

    if (!*list)
        return false;
    *list += strspn(*list, ", ");
    length = strcspn(*list, ", ");
    snprintf(name, METRICS_NAME_BYTES, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

static int check_name(json_t *known, const char *option, const char *typed)
{
    char *list = memory_format("%s", "");
    const char *name;
    json_t *value;
    bool found = metrics_find(known, typed) || metrics_find_builtin(typed);

    json_object_foreach(found ? NULL : known, name, value) {
        char *longer = memory_format("%s%s%s", list, *list ? ", " : "", metrics_title(name));

        free(list);
        list = longer;
    }
    if (!found)
        text_say("%s: no metric '%s'; there are %s; --events adds counters", option, typed, list);
    free(list);
    return found ? 0 : -EINVAL;
}

int view_check(const struct view *view, const json_t *source)
{
    json_t *known = json_object(), *event;
    const char *list = view->metrics;
    char typed[METRICS_NAME_BYTES];
    int error = 0;
    size_t i;

    for (const struct metric *metric = metrics_builtin; metric->name; metric++)
        if (!metric->absent || strcmp(field_text(source, "runtime"), "native") != 0)
            json_object_set_new(known, metric->name, json_true());
    json_object_update(known, json_object_get(source, "units"));
    json_array_foreach(json_object_get(source, "events"), i, event)
        json_object_set_new(known, json_string_value(event), json_true());
    json_object_update(known, json_object_get(source, "unavailable"));
    while (!error && view_next_name(&list, typed))
        error = check_name(known, "--metric", typed);
    if (!error && view->sort_metric[0] && strcasecmp(view->sort_metric, "count") != 0)
        error = check_name(known, "--sort", view->sort_metric);
    json_decref(known);
    return error;
}

static void keep_tags(json_t *report, const char *key, const char *glob)
{
    json_t *kept = json_array(), *entry;
    size_t i;

    json_array_foreach(json_object_get(report, key), i, entry)
        if (fnmatch(glob, field_text(entry, "tag"), 0) == 0 ||
            strcmp(glob, field_text(entry, "tag")) == 0)
            json_array_append(kept, entry);
    json_object_set_new(report, key, kept);
}

void view_keep_tags(const struct view *view, json_t *report)
{
    if (!view->tag)
        return;
    keep_tags(report, "windows", view->tag);
    keep_tags(report, "points", view->tag);
    keep_tags(report, "tags", view->tag);
}

/* All rows or none, so that a table never mixes the two kinds. */
static void correct(json_t *report)
{
    json_t *rows = json_object_get(report, "windows"), *row;
    size_t i;

    json_array_foreach(rows, i, row)
        if (!field_present(row, "corrected")) {
            json_object_set_new(report, "corrected", json_false());
            report_note(report, "the times are not corrected, as the cost of a marker is unknown");
            return;
        }
    json_array_foreach(rows, i, row) {
        json_object_update(field_object(row, "metrics"), json_object_get(row, "corrected"));
        /* The share of the marker costs that lies in self time is not known. */
        json_object_del(row, "self");
    }
    json_object_set_new(report, "corrected", json_true());
}

static int compare_numbers(double left, double right)
{
    return (left > right) - (left < right);
}

static double sort_value(const json_t *row, const void *context)
{
    const struct sort_key *key = context;
    const json_t *value = key->metric ? json_object_get(rows_stats(row, key->metric), key->stat)
                                      : json_object_get(row, "count");

    return json_is_number(value) ? json_number_value(value) : -1;
}

static int compare_rows(const json_t *a, const json_t *b)
{
    const json_t *left = json_object_get(a, "thread"), *right = json_object_get(b, "thread");
    int order = strcmp(field_text(a, "tag"), field_text(b, "tag"));

    if (!order)
        order = compare_numbers(field_number(left, "id"), field_number(right, "id"));
    return order ? order : strcmp(field_text(left, "label"), field_text(right, "label"));
}

static double entry_value(const json_t *entry, const void *key)
{
    return field_number(entry, key);
}

static int compare_ids(const json_t *a, const json_t *b)
{
    return compare_numbers(field_number(a, "id"), field_number(b, "id"));
}

/* By a field, largest first, then by id. */
static void sort_entries(json_t *entries, const char *key)
{
    field_sort(entries, (struct field_order){entry_value, compare_ids, key});
}

static void sort_rows(const struct view *view, json_t *report)
{
    struct sort_key key = {"cpu_ns", "total"};
    json_t *rows = json_object_get(report, "windows"), *row;
    const char *found = NULL;
    size_t i;

    if (strcasecmp(view->sort_metric, "count") == 0) {
        key.metric = NULL;
    } else if (view->sort_metric[0]) {
        json_array_foreach(rows, i, row)
            if (!found)
                found = metrics_find(json_object_get(row, "metrics"), view->sort_metric);
        if (found)
            key = (struct sort_key){found, view->sort_stat ? view->sort_stat : "total"};
        else if (json_array_size(rows) > 0)
            report_note(report, "sorted by total CPU time, as %s was not measured",
                        view->sort_metric);
    }
    field_sort(rows, (struct field_order){sort_value, compare_rows, &key});
}

static void limit_rows(json_t *report, const char *key, size_t limit)
{
    json_t *rows = json_object_get(report, key);
    size_t size = json_array_size(rows);

    if (limit == 0 || size <= limit)
        return;
    json_object_set_new(
        report, "omitted_rows",
        json_integer(field_integer(report, "omitted_rows") + (json_int_t)(size - limit)));
    while (size > limit)
        json_array_remove(rows, --size);
}

/* Replaces an object that is keyed by metric with the listed ones, in the order of the list. */
static void keep_metrics(json_t *owner, const char *key, const char *list)
{
    json_t *all = json_object_get(owner, key), *kept;
    char typed[METRICS_NAME_BYTES];

    if (!all)
        return;
    kept = json_object();
    while (view_next_name(&list, typed))
        field_copy(kept, all, metrics_find(all, typed));
    json_object_set_new(owner, key, kept);
}

static void select_metrics(json_t *report, const char *list)
{
    json_t *row, *unavailable;
    char typed[METRICS_NAME_BYTES];
    size_t i;

    json_array_foreach(json_object_get(report, "windows"), i, row) {
        keep_metrics(row, "metrics", list);
        keep_metrics(row, "self", list);
        keep_metrics(row, "corrected", list);
    }
    keep_metrics(report, "units", list);
    keep_metrics(report, "unavailable", list);
    unavailable = field_object(report, "unavailable");
    while (view_next_name(&list, typed)) {
        const struct metric *metric = metrics_find_builtin(typed);

        if (metric && metric->absent && !metrics_find(json_object_get(report, "units"), typed) &&
            !metrics_find(unavailable, typed))
            json_object_set_new(unavailable, metric->name, json_string(metric->absent));
    }
}

void view_windows(const struct view *view, json_t *report)
{
    bool has_ratios = metrics_allow_ratios(json_object_get(report, "units"));
    json_t *row, *stats;
    const char *name;
    size_t i;

    view_keep_tags(view, report);
    if (view->corrected)
        correct(report);
    if (view->by != ROWS_BY_THREAD)
        json_object_set_new(report, "windows",
                            rows_group(json_object_get(report, "windows"), view->by));
    else if (view->fold)
        rows_fold(report, NULL);
    sort_rows(view, report);
    limit_rows(report, "windows", view->limit);
    if (view->metrics)
        select_metrics(report, view->metrics);
    sort_entries(json_object_get(report, "points"), "count");
    json_array_foreach(json_object_get(report, "windows"), i, row) {
        if (has_ratios)
            metrics_add_ratios(row);
        sort_entries(json_object_get(row, "others"), "cpu_ns");
        json_object_foreach(view->detail ? json_object_get(row, "metrics") : NULL, name, stats)
            stats_add_spread(stats);
    }
}

void view_threads(const struct view *view, json_t *report)
{
    sort_entries(json_object_get(report, "threads"), "cpu_ns");
    limit_rows(report, "threads", view->limit);
}
