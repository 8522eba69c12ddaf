#include "report/view.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "report/forks.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/report.h"
#include "report/stats.h"
#include "support/text.h"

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
    const char *colon = strrchr(text, ':');
    size_t length = strlen(text);

    /* What follows a colon may instead be part of a counter's name, as in cycles:u. */
    view->sort_stat = STAT_TOTAL;
    for (enum stat_id stat = 0; colon && stat <= STAT_P999; stat++)
        if (strcasecmp(strcasecmp(colon + 1, "p99.9") == 0 ? "p999" : colon + 1,
                       stats_names[stat]) == 0) {
            view->sort_stat = stat;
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

bool view_names(const char *list, const char *metric)
{
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed))
        if (metrics_match(typed, metric))
            return true;
    return false;
}

static int check_name(struct region *region, const struct named_texts *known, const char *option,
                      const char *typed)
{
    if (metrics_find(known, typed) || metrics_find_builtin(typed))
        return 0;
    text_say("%s: no metric '%s'; there are %s; --events adds counters", option, typed,
             metrics_titles(region, known));
    return -EINVAL;
}

int view_check(const struct view *view, const struct report *source)
{
    struct region *region = source->region;
    struct named_texts known = {0};
    const char *list = view->metrics;
    char typed[METRICS_NAME_BYTES];
    int error = 0;

    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++)
        if (!metric_why_absent(metric) || !report_has_runtime(source, "native"))
            list_obtain(region, &known, metric_table[metric].name);
    list_each(unit, &source->units)
        list_obtain(region, &known, unit->name);
    list_each(event, &source->events)
        list_obtain(region, &known, event->text);
    list_each(reason, &source->unavailable)
        list_obtain(region, &known, reason->name);
    while (!error && view_next_name(&list, typed))
        error = check_name(region, &known, "--metric", typed);
    if (!error && view->sort_metric[0] && strcasecmp(view->sort_metric, "count") != 0)
        error = check_name(region, &known, "--sort", view->sort_metric);
    return error;
}

bool view_wants_tag(const struct view *view, const char *tag)
{
    return !view->tag || fnmatch(view->tag, tag, 0) == 0 || strcmp(view->tag, tag) == 0;
}

void view_keep_tags(const struct view *view, struct report *report)
{
    list_keep(row, &report->windows, view_wants_tag(view, row->tag));
    list_keep(point, &report->points, view_wants_tag(view, point->tag));
    list_keep(counts, &report->tags, view_wants_tag(view, counts->tag));
    list_keep(open, &report->health.open, view_wants_tag(view, open->tag));
}

/* All rows or none, so that a table never mixes the two kinds. */
static void correct(struct report *report)
{
    if (reduced_any(&report->windows)) {
        report->corrected = (struct flag){true, false};
        report_note(report, "the times are not corrected, as that needs the dropped probes");
        return;
    }
    report->corrected =
        (struct flag){true, !list_any(row, &report->windows, !row->corrected.present)};
    if (!report->corrected.value) {
        report_note(report, "the times are not corrected, as the cost of a marker is unknown");
        return;
    }
    list_each(row, &report->windows) {
        for (size_t i = 0; i < row->metrics.count; i++)
            row->metrics.items[i] =
                list_find(&row->corrected, row->metrics.items[i]->metric) ?: row->metrics.items[i];
        /* The share of the probes' cost that lies in self time is not known. */
        row->self = (struct self_time){0};
        row->probes.subtracted = row->probes.present;
    }
}

static void weigh_probes(struct report *report)
{
    list_each(row, &report->windows)
        probes_add_shares(row);
    if (report->corrected.value && list_any(row, &report->windows, !row->probes.present))
        report_note(report, "an earlier perfd measured some of these windows. Their correction "
                            "covers only their own markers, and cannot be trusted where they hold "
                            "labels, collections or switches of Haskell threads");
}

struct sort_key {
    const char *metric; /* NULL for the number of windows */
    enum stat_id stat;
    const char *leader; /* counts in its place, but where it covers too few windows to be larger */
};

static double row_rank(const void *item, const void *context)
{
    const struct sort_key *key = context;
    const struct row *row = item;

    if (key->leader)
        return fmax(row_get(row, key->leader, key->stat), row_get(row, key->metric, key->stat));
    return key->metric ? row_get(row, key->metric, key->stat) : number_get(row->count);
}

static int compare_ids(const struct row_thread *a, const struct row_thread *b)
{
    return (number_or_zero(a->id) > number_or_zero(b->id)) -
           (number_or_zero(a->id) < number_or_zero(b->id));
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = strcmp(a->tag, b->tag) ?: compare_ids(&a->thread, &b->thread);

    return order ?: strcmp(a->thread.label ?: "", b->thread.label ?: "");
}

static double point_rank(const void *point, const void *context)
{
    (void)context;
    return number_get(((const struct counts *)point)->of[COUNT_ALL]);
}

static double usage_rank(const void *usage, const void *context)
{
    (void)context;
    return number_get(((const struct usage *)usage)->cpu_ns);
}

static int compare_usages(const void *left, const void *right)
{
    return compare_ids(&((const struct usage *)left)->thread,
                       &((const struct usage *)right)->thread);
}

static void sort_rows(const struct view *view, struct report *report)
{
    struct sort_key key = {"cpu_ns", STAT_TOTAL,
                           forks_any(&report->windows) ? forks_leading(&report->windows, "cpu_ns")
                                                       : NULL};
    const struct stats *found = NULL;

    if (strcasecmp(view->sort_metric, "count") == 0) {
        key = (struct sort_key){0};
    } else if (view->sort_metric[0]) {
        list_each(row, &report->windows)
            found = found ?: metrics_find(&row->metrics, view->sort_metric);
        if (found)
            key = (struct sort_key){found->metric, view->sort_stat, NULL};
        else if (report->windows.count)
            report_note(report, "sorted by total CPU time, as %s was not measured",
                        view->sort_metric);
    }
    list_sort(&report->windows, row_rank, compare_rows, &key);
}

static void limit_rows(struct report *report, size_t *count, size_t limit)
{
    if (limit == 0 || *count <= limit)
        return;
    number_add(&report->omitted_rows, number_whole((int64_t)(*count - limit)));
    *count = limit;
}

/* Leaves in a list by metric those that `names` has, in its order. */
static void keep_metrics(struct region *region, void *by_metric, const char *names)
{
    struct list *all = by_metric, kept = {.present = all->present};
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&names, typed)) {
        void *found = metrics_find(all, typed);

        if (found && !list_any(item, &kept, item == found))
            list_add(region, &kept, found);
    }
    *all = kept;
}

static void select_metrics(struct report *report, const char *names)
{
    char typed[METRICS_NAME_BYTES];

    list_each(row, &report->windows) {
        keep_metrics(report->region, &row->metrics, names);
        keep_metrics(report->region, &row->corrected, names);
        for (enum timed timed = 0; timed < TIMED_COUNT; timed++)
            if (!view_names(names, probes_timed_names[timed]))
                row->self.ns[timed] = (struct number){0};
    }
    keep_metrics(report->region, &report->units, names);
    keep_metrics(report->region, &report->unavailable, names);
    while (view_next_name(&names, typed)) {
        const struct metric_info *metric = metrics_find_builtin(typed);
        const char *absent = metric ? metric_why_absent(metric - metric_table) : NULL;

        if (absent && !metrics_find(&report->units, typed) &&
            !metrics_find(&report->unavailable, typed))
            LIST_ADD_NEW(report->region, &report->unavailable, metric->name, absent);
    }
}

void view_windows(const struct view *view, struct report *report)
{
    view_keep_tags(view, report);
    if (view->corrected)
        correct(report);
    weigh_probes(report);
    if (view->by != ROWS_BY_THREAD)
        report->windows = rows_group(report->region, &report->windows, view->by);
    else if (view->fold)
        rows_fold(report, NULL);
    sort_rows(view, report);
    limit_rows(report, &report->windows.count, view->limit);
    if (view->metrics)
        select_metrics(report, view->metrics);
    list_sort(&report->points, point_rank, NULL, NULL);
    list_each(row, &report->windows) {
        metrics_add_ratios(report->region, row);
        list_sort(&row->others, usage_rank, NULL, NULL);
        list_each(stats, &row->metrics)
            if (view->detail)
                stats_add_spread(stats);
    }
}

static struct usages group_by_label(struct region *region, const struct usages *threads)
{
    struct LIST_OF(struct {
        const char *label;
        struct usage sum;
    }) labels = {0};
    struct usages grouped = {.present = threads->present};

    list_each(usage, threads) {
        struct usage *sum = &list_obtain(region, &labels, usage->thread.label ?: "")->sum;

        if (!sum->present) {
            *sum = (struct usage){.thread.label = usage->thread.label, .present = true};
            list_add(region, &grouped, sum);
        }
        number_add(&sum->slices, usage->slices);
        number_add(&sum->cpu_ns, usage->cpu_ns);
        number_add(&sum->alloc_bytes, usage->alloc_bytes);
        sum->estimated |= usage->estimated;
    }
    return grouped;
}

void view_threads(const struct view *view, struct report *report)
{
    if (view->by == ROWS_BY_LABEL && !report_threads_by_label(report)) {
        if (number_or_zero(report->omitted_rows))
            report_note(report, "the report was saved with -n, so a label may lack some of the "
                                "threads that are in the total");
        report->omitted_rows = (struct number){0};
        report->threads = group_by_label(report->region, &report->threads);
    }
    list_sort(&report->threads, usage_rank, compare_usages, NULL);
    limit_rows(report, &report->threads.count, view->limit);
}
