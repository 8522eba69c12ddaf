#include "report/unpack.h"

#include <sys/param.h>

#include "lib/packed.h"

#define COUNT_MAX (1ULL << 53) /* as for any count of a report */

bool unpack_buckets(struct region *region, const char *text, struct buckets *buckets)
{
    struct histogram_bucket items[HISTOGRAM_BUCKETS_MAX];

    if (!packed_read_buckets(text, items, &buckets->count))
        return false;
    for (size_t i = 0; i < buckets->count; i++) {
        if (items[i].count > COUNT_MAX)
            return false;
        items[i].value = MIN(items[i].value, INT64_MAX);
    }
    buckets->items = region_copy(region, items, buckets->count * sizeof(*items));
    return true;
}

static struct number whole(uint64_t value)
{
    return number_whole((int64_t)MIN(value, INT64_MAX));
}

bool unpack_stats(struct region *region, const char *text, void *record)
{
    struct stats *stats = record;
    struct packed_stats packed;

    if (!packed_read_stats(&text, &packed) || !packed.count || packed.count > COUNT_MAX)
        return false;
    stats->present = true;
    stats->of[STAT_COUNT] = whole(packed.count);
    stats->of[STAT_TOTAL] = whole(packed.total);
    stats->of[STAT_MIN] = whole(packed.min);
    stats->of[STAT_MAX] = whole(packed.max);
    stats->of[STAT_MEAN] = number_real(writer_rounded((double)packed.total / (double)packed.count));
    stats->of[STAT_STDDEV] = number_real(writer_rounded(packed.stddev));
    for (size_t i = 0; i < HISTOGRAM_PERCENTILES; i++)
        stats->of[STAT_P50 + i] = whole(packed.percentiles[i]);
    return !*text || unpack_buckets(region, text, &stats->histogram);
}
