#include "top/listing.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "report/view.h"

const char *const listing_sort_names[SORT_COUNT] = {
    [SORT_PID] = "pid", [SORT_TAG] = "tag", [SORT_RATE] = "rate",  [SORT_P50] = "p50",
    [SORT_P99] = "p99", [SORT_CPU] = "cpu", [SORT_ALLOC] = "alloc"};

int listing_parse_sort(struct listing *listing, const char *text)
{
    /* As `windows` spells them. */
    static const char *const aliases[SORT_COUNT] = {
        [SORT_RATE] = "count",
        [SORT_P50] = "wall:p50",
        [SORT_P99] = "wall:p99",
        [SORT_CPU] = "cpu:total cpu_with_forks cpu_with_forks:total",
        [SORT_ALLOC] = "alloc:total alloc_with_forks alloc_with_forks:total"};

    for (enum listing_sort sort = 0; sort < SORT_COUNT; sort++) {
        if (strcasecmp(text, listing_sort_names[sort]) == 0 || view_names(aliases[sort], text)) {
            listing->sort = sort;
            return 0;
        }
    }
    return -EINVAL;
}

static double rank(const void *item, const void *context)
{
    static const enum activity_figure figures[SORT_COUNT] = {[SORT_RATE] = ACTIVITY_RATE,
                                                             [SORT_P50] = ACTIVITY_P50_NS,
                                                             [SORT_P99] = ACTIVITY_P99_NS,
                                                             [SORT_CPU] = ACTIVITY_CPU_SHARE,
                                                             [SORT_ALLOC] = ACTIVITY_ALLOC_RATE};
    const struct listing *listing = context;
    const struct activity_row *row = item;
    double figure = row->figures[figures[listing->sort]];

    if (listing->sort == SORT_PID)
        return -(double)row->process->status->pid;
    if (!row->tag)
        return -2;
    /* A tag that is stuck has no figures, and must not sink out of sight. */
    if (!row->count && listing->sort != SORT_TAG)
        return INFINITY;
    return listing->sort == SORT_TAG || isnan(figure) ? -1 : figure;
}

static int break_tie(const void *left, const void *right)
{
    const struct activity_row *one = left, *other = right;

    return strcmp(one->tag ?: "", other->tag ?: "")
               ?: (int)(one->process->status->pid - other->process->status->pid);
}

static bool is_shown(const struct listing *listing, const struct activity_row *row)
{
    const struct process *status = row->process->status;
    char pid[24];

    if (listing->pid && (status->pid != listing->pid || !row->tag))
        return false;
    if (listing->tag && row->tag && fnmatch(listing->tag, row->tag, 0) != 0 &&
        strcmp(listing->tag, row->tag) != 0)
        return false;
    snprintf(pid, sizeof(pid), "%lld", (long long)status->pid);
    return strcasestr(row->tag ?: "", listing->filter) ||
           strcasestr(status->comm, listing->filter) || strcmp(pid, listing->filter) == 0;
}

void listing_choose(const struct listing *listing, const struct activity *activity, bool quiet_too,
                    struct listed *listed)
{
    region_free(&listed->region);
    *listed = (struct listed){0};
    if (!activity)
        return;
    list_each(row, &activity->rows)
        if ((row->count || quiet_too) && is_shown(listing, row))
            list_add(&listed->region, &listed->rows, row);
    list_sort(&listed->rows, rank, break_tie, listing);
    if (listing->limit && listed->rows.count > listing->limit)
        listed->omitted = listed->rows.count - listing->limit;
    listed->rows.count -= listed->omitted;
}
