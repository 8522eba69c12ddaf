#include "report/stats.h"

#include <string.h>

const char *const stats_names[] = {"count", "total", "min", "max",  "mean",         "stddev",
                                   "p50",   "p90",   "p99", "p999", "counted_share"};

int64_t stats_value_at(const struct stats *stats, uint64_t rank)
{
    struct number max = stats->of[STAT_MAX];

    return (int64_t)histogram_value_at(stats->histogram.items, stats->histogram.count, rank,
                                       number_or_zero(stats->of[STAT_MIN]),
                                       number_known(max) ? number_or_zero(max) : INT64_MAX);
}

static void merge_histograms(struct region *region, struct stats *merged,
                             const struct stats_list *parts)
{
    uint64_t windows = number_or_zero(merged->of[STAT_COUNT]), held = 0;
    struct histogram_bucket *buckets;
    size_t size = 0;

    list_each(part, parts)
        size += part->histogram.count;
    buckets = region_allocate(region, size * sizeof(*buckets));
    size = 0;
    list_each(part, parts)
        for (size_t i = 0; i < part->histogram.count; i++) {
            buckets[size++] = part->histogram.items[i];
            held += part->histogram.items[i].count;
        }
    /* Percentiles of only some of the windows would be wrong. */
    if (held != windows)
        return;
    merged->histogram = (struct buckets){buckets, histogram_join(buckets, size)};
    for (size_t i = 0; i < HISTOGRAM_PERCENTILES; i++)
        merged->of[STAT_P50 + i] = number_whole(
            stats_value_at(merged, histogram_rank(windows, histogram_percentiles[i].per_mille)));
}

struct stats stats_exact(const struct stats *stats)
{
    struct stats exact = {stats->metric, stats->unit, .histogram = stats->measured.histogram,
                          .present = stats->measured.present};

    memcpy(exact.of, stats->measured.of, sizeof(exact.of));
    return stats->estimated ? exact : *stats;
}

static struct stats *merge_parts(struct region *region, const struct stats_list *parts)
{
    struct stats *merged = REGION_NEW(region, struct stats, .present = true);
    const struct stats *lowest = NULL, *highest = NULL;
    double count, mean, squares = 0;

    merged->of[STAT_COUNT] = merged->of[STAT_TOTAL] = number_whole(0);
    list_each(part, parts) {
        if (!(stats_get(part, STAT_COUNT) > 0))
            continue;
        number_add(&merged->of[STAT_COUNT], part->of[STAT_COUNT]);
        number_add(&merged->of[STAT_TOTAL], part->of[STAT_TOTAL]);
        merged->estimated |= part->estimated;
        number_add(&merged->samples, part->samples);
        if (!lowest || stats_get(part, STAT_MIN) < stats_get(lowest, STAT_MIN))
            lowest = part;
        if (!highest || stats_get(part, STAT_MAX) > stats_get(highest, STAT_MAX))
            highest = part;
    }
    count = stats_get(merged, STAT_COUNT);
    mean = stats_get(merged, STAT_TOTAL) / count;
    merged->of[STAT_MEAN] = number_real(mean);
    if (!lowest || !highest || merged->estimated)
        return merged;
    merged->of[STAT_MIN] = lowest->of[STAT_MIN];
    merged->of[STAT_MAX] = highest->of[STAT_MAX];
    list_each(part, parts) {
        double stddev = stats_get(part, STAT_STDDEV), offset = stats_get(part, STAT_MEAN) - mean;

        if (stats_get(part, STAT_COUNT) > 0)
            squares += stats_get(part, STAT_COUNT) * (stddev * stddev + offset * offset);
    }
    merged->of[STAT_STDDEV] = number_real(sqrt(squares / count));
    merge_histograms(region, merged, parts);
    return merged;
}

struct stats *stats_merge(struct region *region, const struct stats_list *parts)
{
    struct stats *merged = merge_parts(region, parts), *measured;
    struct stats_list exact_parts = {0};

    if (!number_known(merged->samples))
        return merged;
    list_each(part, parts) {
        struct stats exact = stats_exact(part);

        list_add(region, &exact_parts, region_copy(region, &exact, sizeof(exact)));
    }
    measured = merge_parts(region, &exact_parts);
    merged->measured = (struct measured){.histogram = measured->histogram,
                                         .present = stats_get(measured, STAT_COUNT) > 0};
    if (merged->measured.present)
        memcpy(merged->measured.of, measured->of, sizeof(measured->of));
    return merged;
}

/* The middle of its bucket, as the values are that it is compared with. */
static double quartile(const struct stats *stats, unsigned per_mille)
{
    uint64_t rank = histogram_rank(number_or_zero(stats->of[STAT_COUNT]), per_mille);

    return (double)histogram_value_at(stats->histogram.items, stats->histogram.count, rank, 0,
                                      UINT64_MAX);
}

void stats_add_spread(struct stats *stats)
{
    double mean = stats_get(stats, STAT_MEAN), count = stats_get(stats, STAT_COUNT);
    double low, high, reach, sum = 0, kept = 0;

    if (!number_known(stats->of[STAT_STDDEV]))
        return;
    stats->uneven = (struct flag){true, stats_get(stats, STAT_STDDEV) > STATS_UNEVEN_SHARE * mean};
    if (!stats->uneven.value || !stats->histogram.count)
        return;
    low = quartile(stats, 250);
    high = quartile(stats, 750);
    /* At least a bucket's width, or the neighbours of one full bucket would be outliers. */
    reach = fmax(1.5 * (high - low), 0.02 * high);
    for (size_t i = 0; i < stats->histogram.count; i++) {
        double value = (double)stats->histogram.items[i].value;
        double times = (double)stats->histogram.items[i].count;

        if (value >= low - reach && value <= high + reach) {
            sum +=
                times * fmax(stats_get(stats, STAT_MIN), fmin(value, stats_get(stats, STAT_MAX)));
            kept += times;
        }
    }
    stats->of[STAT_OUTLIERS] = number_whole((int64_t)(count - kept));
    stats->of[STAT_MEAN_WITHOUT_OUTLIERS] =
        number_real(kept > 0 && kept < count ? sum / kept : mean);
}
