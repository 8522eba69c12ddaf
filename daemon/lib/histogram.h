/*
 * Histograms as reports and the history hold them, and their percentiles. Values below 128 have a
 * bucket each. From there on a power of two has 64, so a middle is within 1/128 of its values.
 * The history stores the buckets' numbers, so they cannot change without its version.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6
#define HISTOGRAM_STEPS (1U << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS_MAX 3776
#define HISTOGRAM_PERCENTILES 4

struct histogram_bucket {
    uint64_t value; /* its middle */
    uint64_t count;
};

/* The percentiles that a report has, under their keys. */
extern const struct histogram_percentile {
    const char *name;
    unsigned per_mille;
} histogram_percentiles[HISTOGRAM_PERCENTILES];

static inline unsigned histogram_width_bits(uint64_t value)
{
    return 63 - __builtin_clzll(value | HISTOGRAM_STEPS) - HISTOGRAM_STEP_BITS;
}

/* These three describe the bucket that holds a value. */
static inline uint32_t histogram_bucket_number(uint64_t value)
{
    return histogram_width_bits(value) * HISTOGRAM_STEPS + (value >> histogram_width_bits(value));
}

static inline uint64_t histogram_bucket_width(uint64_t value)
{
    return 1ULL << histogram_width_bits(value);
}

static inline uint64_t histogram_bucket_start(uint64_t value)
{
    return value & ~(histogram_bucket_width(value) - 1);
}

static inline uint64_t histogram_bucket_middle(uint32_t number)
{
    unsigned shift = number / HISTOGRAM_STEPS - 1;

    if (number < 2 * HISTOGRAM_STEPS)
        return number;
    return ((uint64_t)(number % HISTOGRAM_STEPS + HISTOGRAM_STEPS) << shift) +
           (1ULL << (shift - 1));
}

/* The nearest rank of a percentile among `count` values; the least of them has rank 1. */
uint64_t histogram_rank(uint64_t count, unsigned per_mille);

/* The value of that rank in ascending buckets, kept between the exact `min` and `max`. */
uint64_t histogram_value_at(const struct histogram_bucket *buckets, size_t size, uint64_t rank,
                            uint64_t min, uint64_t max);

/* Sorts the buckets of several histograms and joins the equal ones. Returns how many remain. */
size_t histogram_join(struct histogram_bucket *buckets, size_t size);
