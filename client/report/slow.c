#include "report/slow.h"

#include <fnmatch.h>
#include <string.h>

#include "support/field.h"

/* A window is like the median unless it is slower by this share. */
#define NOTABLE_SHARE 0.1

void slow_merge(json_t *merged, const json_t *reports)
{
    json_t *lists = json_array();
    json_int_t since_ns = 0, until_ns = 0;
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report) {
        const json_t *range = json_object_get(report, "range");

        if (i == 0 || field_integer(range, "since_unix_ns") < since_ns)
            since_ns = field_integer(range, "since_unix_ns");
        if (field_integer(range, "until_unix_ns") > until_ns)
            until_ns = field_integer(range, "until_unix_ns");
        json_array_extend(lists, json_object_get(report, "slow"));
    }
    json_object_set_new(merged, "slow", lists);
    json_object_set_new(
        merged, "range",
        json_pack("{s:I,s:I}", "since_unix_ns", since_ns, "until_unix_ns", until_ns));
}

static double window_rank(const json_t *window, const void *context)
{
    (void)context;
    return field_number(json_object_get(window, "metrics"), "wall_ns");
}

static int earlier(const json_t *left, const json_t *right)
{
    json_int_t a = field_integer(left, "start_unix_ns"), b = field_integer(right, "start_unix_ns");

    return (a > b) - (a < b);
}

static double tag_rank(const json_t *entry, const void *context)
{
    return window_rank(json_array_get(json_object_get(entry, "windows"), 0), context);
}

static double child_rank(const json_t *child, const void *context)
{
    (void)context;
    return field_number(child, "wall_ns");
}

static int by_tag(const json_t *left, const json_t *right)
{
    return strcmp(field_text(left, "tag"), field_text(right, "tag"));
}

static double excess(const json_t *metrics, const json_t *median, const char *metric)
{
    return field_number(metrics, metric) - field_number(median, metric);
}

/* The one of `parts` that is furthest above its median, or NULL if none is above. */
static const char *largest_excess(const json_t *metrics, const json_t *median,
                                  const char *const *parts)
{
    const char *largest = NULL;

    for (; *parts; parts++)
        if (excess(metrics, median, *parts) > (largest ? excess(metrics, median, largest) : 0))
            largest = *parts;
    return largest;
}

/* The part of the wall time that explains most of its distance from the median, or NULL. */
static const char *find_cause(const json_t *metrics, const json_t *median)
{
    static const char *const parts[] = {"cpu_ns", "runqueue_ns", "blocked_ns", "gc_ns", NULL};
    static const char *const waits[] = {"blocked_mvar_ns",
                                        "blocked_stm_ns",
                                        "blocked_io_ns",
                                        "blocked_delay_ns",
                                        "blocked_foreign_ns",
                                        "blocked_other_ns",
                                        NULL};
    const char *part = largest_excess(metrics, median, parts), *wait;
    double unexplained_ns = excess(metrics, median, "wall_ns");

    if (!part || unexplained_ns <= NOTABLE_SHARE * field_number(median, "wall_ns"))
        return NULL;
    /* Where a part is not measured, that may be the one. */
    if (!field_present(metrics, "runqueue_ns") &&
        excess(metrics, median, part) < unexplained_ns / 2)
        return NULL;
    wait = strcmp(part, "blocked_ns") == 0 ? largest_excess(metrics, median, waits) : NULL;
    return wait && excess(metrics, median, wait) > excess(metrics, median, part) / 2 ? wait : part;
}

static void finish_tag(json_t *entry, size_t limit)
{
    json_t *windows = field_array(entry, "windows"), *window;
    double dropped_ns = field_number(entry, "dropped_ns");
    size_t i;

    field_sort(windows, (struct field_order){window_rank, earlier, NULL});
    while (json_array_size(windows) > limit)
        json_array_remove(windows, json_array_size(windows) - 1);
    json_object_set_new(
        entry, "complete",
        json_boolean(window_rank(json_array_get(windows, limit - 1), NULL) >= dropped_ns));
    json_array_foreach(windows, i, window) {
        const char *cause =
            find_cause(json_object_get(window, "metrics"), json_object_get(entry, "median"));

        json_object_set_new(window, "cause", cause ? json_string(cause) : json_null());
        field_sort(json_object_get(window, "children"),
                   (struct field_order){child_rank, by_tag, NULL});
    }
}

/* A new object with an entry for each tag that the view wants. */
static json_t *join_lists(const struct view *view, const json_t *lists)
{
    json_t *tags = json_object();
    const json_t *list;
    size_t i;

    json_array_foreach(lists, i, list) {
        const char *tag = field_text(list, "tag");
        json_t *entry;

        if (view->tag && fnmatch(view->tag, tag, 0) != 0 && strcmp(view->tag, tag) != 0)
            continue;
        entry = field_object(tags, tag);
        field_copy(entry, list, "tag");
        if (field_integer(list, "dropped_ns") >= field_integer(entry, "dropped_ns"))
            field_copy(entry, list, "dropped_ns");
        json_array_extend(field_array(entry, "windows"), json_object_get(list, "windows"));
    }
    return tags;
}

void slow_view(const struct view *view, json_t *report)
{
    json_t *tags = join_lists(view, json_object_get(report, "slow")), *entries = json_array();
    json_t *rows = rows_group(json_object_get(report, "windows"), ROWS_BY_TAG), *row, *stats;
    const char *metric;
    size_t i;

    json_array_foreach(rows, i, row) {
        json_t *entry = json_object_get(tags, field_text(row, "tag"));

        if (!entry)
            continue;
        field_copy(entry, row, "count");
        json_object_foreach(json_object_get(row, "metrics"), metric, stats)
            if (field_present(stats, "p50"))
                json_object_set(field_object(entry, "median"), metric,
                                json_object_get(stats, "p50"));
        finish_tag(entry, view->limit ? view->limit : SLOW_SHOWN);
        json_array_append(entries, entry);
    }
    field_sort(entries, (struct field_order){tag_rank, by_tag, NULL});
    json_object_set_new(report, "slow", entries);
    json_object_del(report, "windows");
    json_object_del(report, "points");
    json_decref(rows);
    json_decref(tags);
}
