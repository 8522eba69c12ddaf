/* A histogram regrouped into few enough bins to draw. Their edges are those of perfd's buckets, so
 * their counts are exact. */
#pragma once

#include "report/types.h"

#define BINS_MAX 64

struct bin {
    double low, high; /* whole numbers, both included */
    int64_t count;
    double breadth; /* on the scale; about 1, as buckets do not divide it evenly */
};

struct bins {
    struct bin items[BINS_MAX];
    size_t size;
    int64_t tallest, count;
};

/* At most `wanted` bins, from 2 to BINS_MAX, from the minimum to the maximum on a logarithmic
 * scale. Zero has a bin of its own. There are none if the statistics have no histogram. */
void bins_make(struct bins *bins, const struct stats *stats, size_t wanted);

/* The bin that holds a percentile, by nearest rank. */
size_t bins_find(const struct bins *bins, unsigned per_mille);
