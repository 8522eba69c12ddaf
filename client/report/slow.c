#include "report/slow.h"

#include <string.h>
#include <sys/param.h>

#include "report/gaps.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/report.h"
#include "report/stats.h"

/* A window is like the median unless it is slower by this share. */
#define NOTABLE_SHARE 0.1

static double window_rank(const void *window, const void *context)
{
    (void)context;
    return report_number(&((const struct slow_one *)window)->metrics, "wall_ns");
}

static int earlier(const void *left, const void *right)
{
    int64_t a = number_or_zero(((const struct slow_one *)left)->start_unix_ns);
    int64_t b = number_or_zero(((const struct slow_one *)right)->start_unix_ns);

    return (a > b) - (a < b);
}

static double entry_rank(const void *item, const void *context)
{
    const struct slow_entry *entry = item;

    return entry->windows.count ? window_rank(entry->windows.items[0], context) : NAN;
}

static double child_rank(const void *child, const void *context)
{
    (void)context;
    return number_get(((const struct slow_child *)child)->wall_ns);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static double excess(const struct slow_one *window, const struct slow_entry *entry,
                     const char *metric)
{
    /* A part's median is at most that of the whole. */
    const char *usual = list_find(&entry->median, metric) ? metric : "wall_ns";

    return report_number(&window->metrics, metric) - report_number(&entry->median, usual);
}

/* The part of `whole` that is furthest above its median, or NULL if none is above. */
static const char *largest_excess(const struct slow_one *window, const struct slow_entry *entry,
                                  enum metric whole)
{
    const char *largest = NULL;

    metrics_each_part(part, whole)
        if (excess(window, entry, part->name) > (largest ? excess(window, entry, largest) : 0))
            largest = part->name;
    return largest;
}

/* The part of the wall time that explains most of its distance from the median, or NULL. */
static const char *find_cause(const struct slow_one *window, const struct slow_entry *entry)
{
    const char *part = largest_excess(window, entry, METRIC_WALL), *inner;
    double unexplained_ns = excess(window, entry, "wall_ns");

    if (!part || !(unexplained_ns > NOTABLE_SHARE * report_number(&entry->median, "wall_ns")))
        return NULL;
    /* Where a part is not measured, that may be the one. */
    if (isnan(excess(window, entry, "runqueue_ns") + excess(window, entry, "cpu_ns")) &&
        excess(window, entry, part) < unexplained_ns / 2)
        return NULL;
    inner = largest_excess(window, entry, metric_named(part));
    return inner && excess(window, entry, inner) > excess(window, entry, part) / 2 ? inner : part;
}

/* The innermost part of `whole` that is over half of the wall time, or NULL. */
static const char *find_bulk(const struct slow_one *window, enum metric whole)
{
    metrics_each_part(part, whole)
        if (report_number(&window->metrics, part->name) > window_rank(window, NULL) / 2)
            return find_bulk(window, part - metric_table) ?: part->name;
    return NULL;
}

/* The largest of the four parts that are known of the thread's time. */
static const char *find_awaited_cause(const struct slow_fork *fork)
{
    double cpu_ns = number_get(fork->cpu_ns), ready_ns = number_get(fork->ready_ns);
    double waited_ns = number_get(fork->wall_ns) - cpu_ns - ready_ns;

    if (number_get(fork->queued_ns) > MAX(waited_ns, MAX(cpu_ns, ready_ns)))
        return "queued_ns";
    if (waited_ns > MAX(cpu_ns, ready_ns))
        return fork->waits.count ? fork->waits.items[0]->cause : "blocked_ns";
    return ready_ns > cpu_ns ? "ready_ns" : "cpu_ns";
}

static void finish_entry(struct region *region, struct slow_entry *entry, const struct row *row,
                         size_t limit)
{
    double last_ns;

    entry->count = row->count;
    entry->probes = row->probes;
    entry->statuses = row->statuses;
    list_each(stats, &row->metrics) {
        struct stats exact = stats_exact(stats);
        double share = stats_get(&exact, STAT_COUNT) / number_get(row->count);

        if (number_known(exact.of[STAT_P50]) &&
            (!reduced_row(row) || share >= REDUCED_TELLING_SHARE))
            LIST_ADD_NEW(region, &entry->median, stats->metric, exact.of[STAT_P50]);
    }
    list_sort(&entry->windows, window_rank, earlier, NULL);
    entry->windows.count = MIN(entry->windows.count, limit);
    last_ns = entry->windows.count < limit ? 0 : window_rank(entry->windows.items[limit - 1], NULL);
    /* Whatever perfd did not measure may have been slower than all that it did. */
    entry->complete =
        (struct flag){true, !entry->missed && last_ns >= number_get(entry->dropped_ns)};
    list_each(window, &entry->windows) {
        window->cause = find_cause(window, entry);
        window->bulk = find_bulk(window, METRIC_WALL);
        window->slowed_by_probes = report_number(&window->metrics, "probe_ns") >
                                   PROBES_NOTABLE_SHARE * window_rank(window, NULL);
        list_sort(&window->children, child_rank, by_name, NULL);
        list_each(fork, &window->forks)
            list_sort(&fork->children, child_rank, by_name, NULL);
        if (window->awaited.present)
            window->awaited.cause = find_awaited_cause(&window->awaited);
    }
}

/* An entry for each tag that the view wants, from the lists of all processes. */
static struct slow_entries join_lists(const struct view *view, const struct report *report)
{
    struct slow_entries joined = {0};
    struct slow_entry *entry;

    list_each(list, &report->slow) {
        if (!view_wants_tag(view, list->tag))
            continue;
        entry = list_obtain(report->region, &joined, list->tag);
        entry->missed = gaps_hide_windows(report);
        entry->windows.present = true;
        if (!(number_get(list->dropped_ns) < number_get(entry->dropped_ns)))
            entry->dropped_ns = list->dropped_ns;
        list_each(window, &list->windows)
            list_add(report->region, &entry->windows, window);
    }
    list_each(counts, &report->tags)
        if (gaps_dropped_windows(counts) && (entry = list_find(&joined, counts->tag)))
            entry->missed = true;
    return joined;
}

void slow_view(const struct view *view, struct report *report)
{
    struct slow_entries joined = join_lists(view, report);
    struct rows rows = rows_group(report->region, &report->windows, ROWS_BY_TAG);

    report->slow = (struct slow_entries){.present = true};
    list_each(row, &rows) {
        struct slow_entry *entry = list_find(&joined, row->tag);

        if (entry) {
            finish_entry(report->region, entry, row, view->limit ?: SLOW_SHOWN);
            list_add(report->region, &report->slow, entry);
        }
    }
    list_sort(&report->slow, entry_rank, by_name, NULL);
    report->windows = (struct rows){0};
    report->points = (struct counts_list){0};
}
