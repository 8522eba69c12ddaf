/* The statistics of one metric: exact moments, and a histogram for percentiles within 1%. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* 64 buckets for each power of two: a bucket's middle is within 1/128 of its values. */
#define STAT_BUCKETS_MAX 3776
/* 16 powers of two, in little enough memory to stay in the cache. */
#define STAT_DENSE_BUCKETS 1024

/* All zeroes is an empty one. It holds no memory until it has seen two different values. */
struct stat_summary {
    unsigned __int128 squares;
    uint64_t count;
    uint64_t total;
    uint64_t min;
    uint64_t max;
    /* A bucket's count is the sum of these two. Zeroes, which are common, are what is left over. */
    uint64_t *cells; /* an open hash table of count << 12 | bucket */
    uint16_t *dense; /* once many buckets are in use: small counts of those from dense_first on */
    uint16_t capacity;
    uint16_t used;
    uint16_t dense_first;
};

struct stat_bucket {
    uint64_t value;
    uint64_t count;
};

/* Returns by how much stat_bytes has grown. */
size_t stat_add(struct stat_summary *stat, uint64_t value);

/* The same for each index whose bit is set in `which`. */
size_t stat_add_each(struct stat_summary *stats, const uint64_t *values, uint32_t which);

void stat_merge(struct stat_summary *into, const struct stat_summary *from);

/* The same for the exact figures of `moments`, with the histogram that stat_buckets would write. */
void stat_merge_buckets(struct stat_summary *into, const struct stat_summary *moments,
                        const struct stat_bucket *buckets, size_t bucket_count);

void stat_clear(struct stat_summary *stat);

/* What it holds beside the structure. */
static inline size_t stat_bytes(const struct stat_summary *stat)
{
    return stat->capacity * sizeof(*stat->cells) +
           (stat->dense ? STAT_DENSE_BUCKETS * sizeof(*stat->dense) : 0);
}

double stat_mean(const struct stat_summary *stat);
double stat_stddev(const struct stat_summary *stat); /* of the population */

/* Writes the buckets that hold anything, ascending, and returns their number. */
size_t stat_buckets(const struct stat_summary *stat, struct stat_bucket buckets[STAT_BUCKETS_MAX]);

/* The history stores these numbers, so the buckets cannot change without its version. */
uint32_t stat_bucket_number(uint64_t value);
uint64_t stat_bucket_middle(uint32_t number);

/* The nearest-rank percentile, from what stat_buckets wrote. */
uint64_t stat_percentile(const struct stat_summary *stat, const struct stat_bucket *buckets,
                         size_t bucket_count, unsigned per_mille);
