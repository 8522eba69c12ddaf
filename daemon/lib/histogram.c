#include "lib/histogram.h"

#include <stdlib.h>

const struct histogram_percentile histogram_percentiles[HISTOGRAM_PERCENTILES] = {
    {"p50", 500}, {"p90", 900}, {"p99", 990}, {"p999", 999}};

uint64_t histogram_rank(uint64_t count, unsigned per_mille)
{
    return ((unsigned __int128)count * per_mille + 999) / 1000;
}

uint64_t histogram_value_at(const struct histogram_bucket *buckets, size_t size, uint64_t rank,
                            uint64_t min, uint64_t max)
{
    for (size_t i = 0; i < size; rank -= buckets[i++].count) {
        uint64_t value = buckets[i].value;

        if (rank <= buckets[i].count)
            return value < min ? min : value > max ? max : value;
    }
    return max;
}

static int compare_values(const void *left, const void *right)
{
    const struct histogram_bucket *a = left, *b = right;

    return (a->value > b->value) - (a->value < b->value);
}

size_t histogram_join(struct histogram_bucket *buckets, size_t size)
{
    size_t last = 0;

    if (!size)
        return 0;
    qsort(buckets, size, sizeof(*buckets), compare_values);
    for (size_t i = 1; i < size; i++) {
        if (buckets[i].value == buckets[last].value)
            buckets[last].count += buckets[i].count;
        else
            buckets[++last] = buckets[i];
    }
    return last + 1;
}
