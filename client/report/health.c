#include "report/health.h"

#include "report/report.h"
#include "report/stats.h"

bool health_knows_open(const struct health *health)
{
    return health->open.present && !list_find(&health->unavailable, "open");
}

/* Returns whether the report lacks that figure for a reason, which `merged` then has. */
static bool pass_reason(struct region *region, struct health *merged, const struct report *report,
                        const char *name, bool several)
{
    const char *reason = report_text(&report->health.unavailable, name);

    if (reason && !list_find(&merged->unavailable, name))
        LIST_ADD_NEW(region, &merged->unavailable, name,
                     several ? region_format(region, "in pid %lld: %s",
                                             (long long)number_or_zero(report->pid), reason)
                             : reason);
    return reason;
}

static bool lacks(struct region *region, struct health *merged, const struct reports *reports,
                  const char *name)
{
    return list_any(report, reports, pass_reason(region, merged, report, name, reports->count > 1));
}

static void merge_pauses(struct region *region, struct health *merged,
                         const struct reports *reports)
{
    struct stats_list minor = {0}, major = {0};

    if (lacks(region, merged, reports, "gc_pauses"))
        return;
    list_each(report, reports) {
        if (!report->health.gc_minor_ns.present)
            continue;
        list_add(region, &minor, &report->health.gc_minor_ns);
        list_add(region, &major, &report->health.gc_major_ns);
        number_add(&merged->gc_unmeasured_ns, report->health.gc_unmeasured_ns);
        number_add(&merged->gc_lost, report->health.gc_lost);
    }
    if (minor.count) {
        merged->gc_minor_ns = *stats_merge(region, &minor);
        merged->gc_major_ns = *stats_merge(region, &major);
    }
}

static bool exceeds(struct number figure, struct number largest)
{
    return number_known(figure) && !(number_get(figure) <= number_get(largest));
}

static void merge_gauges(struct region *region, struct health *merged,
                         const struct reports *running)
{
    bool threads = !lacks(region, merged, running, "threads");
    bool heap = !lacks(region, merged, running, "heap_bytes");
    bool live = !lacks(region, merged, running, "live_bytes");

    list_each(report, running) {
        const struct health *health = &report->health;

        if (threads && exceeds(health->threads, merged->threads)) {
            merged->threads = health->threads;
            merged->threads_age_ns = health->threads_age_ns;
        }
        if (heap && exceeds(health->heap_bytes, merged->heap_bytes)) {
            merged->heap_bytes = health->heap_bytes;
            merged->heap_age_ns = health->heap_age_ns;
        }
        if (live && exceeds(health->live_bytes, merged->live_bytes)) {
            merged->live_bytes = health->live_bytes;
            merged->live_age_ns = health->live_age_ns;
        }
    }
}

static void merge_open(struct region *region, struct health *merged, const struct reports *running)
{
    if (lacks(region, merged, running, "open"))
        return;
    list_each(report, running)
        number_add(&merged->open_uncertain, report->health.open_uncertain);
    list_each(report, running)
        list_each(part, &report->health.open) {
            struct open_tag *sum = list_obtain(region, &merged->open, part->tag);

            number_add(&sum->count, part->count);
            if (exceeds(part->oldest_ns, sum->oldest_ns))
                sum->oldest_ns = part->oldest_ns;
        }
}

struct health health_merge(struct region *region, const struct reports *reports)
{
    struct health merged = {.open.present = true, .unavailable.present = true, .present = true};
    struct reports running = {0};

    if (!reports->count || list_any(report, reports, !report->health.present))
        return (struct health){0};
    list_each(report, reports)
        if (!report->ended)
            list_add(region, &running, report);
    merge_pauses(region, &merged, reports);
    merge_gauges(region, &merged, running.count ? &running : reports);
    merge_open(region, &merged, running.count ? &running : reports);
    return merged;
}

static void own_stats(struct region *region, struct stats *stats)
{
    stats->source = NULL;
    if (stats->histogram.items)
        stats->histogram.items =
            region_copy(region, stats->histogram.items,
                        stats->histogram.count * sizeof(struct histogram_bucket));
}

struct health health_copy(struct region *region, const struct health *health)
{
    struct health copy = *health;

    copy.source = NULL;
    own_stats(region, &copy.gc_minor_ns);
    own_stats(region, &copy.gc_major_ns);
    copy.open = (struct open_tags){.present = health->open.present};
    list_each(open, &health->open)
        LIST_ADD_NEW(region, &copy.open, region_format(region, "%s", open->tag),
                     .count = open->count, .oldest_ns = open->oldest_ns);
    copy.unavailable = (struct named_texts){.present = health->unavailable.present};
    list_each(reason, &health->unavailable)
        LIST_ADD_NEW(region, &copy.unavailable, region_format(region, "%s", reason->name),
                     region_format(region, "%s", reason->text));
    return copy;
}
