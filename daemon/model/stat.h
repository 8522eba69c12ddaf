/* The statistics of one metric: exact moments, and a histogram for percentiles within 1%. */
#pragma once

#include "lib/histogram.h"

/* All zeroes is an empty one. It holds no memory until it has seen two different values. */
struct stat_summary {
    unsigned __int128 squares;
    uint64_t count;
    uint64_t total;
    uint64_t min;
    uint64_t max;
    /* The histogram is one of these two. Zeroes, which are common, are what is left over. */
    union {
        /* While few buckets are in use: an open hash table of count << 12 | bucket. */
        uint64_t *cells;
        /* `depth` rows of `width` bytes. Row n has byte n of the counts from bucket `first` on. */
        uint8_t *digits;
    };
    uint16_t first;
    uint16_t width; /* 0 unless it has digits */
    uint8_t depth;
    uint8_t capacity; /* 0 unless it has cells */
    uint8_t used;
};

/* Adds its value to each whose bit is set in `which`. Returns by how much stat_bytes has grown. */
size_t stat_add_each(struct stat_summary *stats, const uint64_t *values, uint64_t which);

void stat_merge(struct stat_summary *into, const struct stat_summary *from);

/* The same for the exact figures of `moments`, with the histogram that stat_buckets would write. */
void stat_merge_buckets(struct stat_summary *into, const struct stat_summary *moments,
                        const struct histogram_bucket *buckets, size_t bucket_count);

void stat_clear(struct stat_summary *stat);

/* What it holds beside the structure. */
static inline size_t stat_bytes(const struct stat_summary *stat)
{
    return stat->capacity * sizeof(*stat->cells) + (size_t)stat->width * stat->depth;
}

double stat_mean(const struct stat_summary *stat);
double stat_stddev(const struct stat_summary *stat); /* of the population */

/* Writes the buckets that hold anything, ascending, and returns their number. */
size_t stat_buckets(const struct stat_summary *stat,
                    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX]);
