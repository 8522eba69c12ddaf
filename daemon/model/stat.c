#include "model/stat.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "support/memory.h"

#define STEP_BITS 6
#define STEPS (1U << STEP_BITS)
#define BUCKET_BITS 12
#define BUCKET_MASK ((1U << BUCKET_BITS) - 1)
#define FIRST_CAPACITY 8
#define SPARSE_BUCKETS_MAX 40

static uint32_t bucket_of(uint64_t value)
{
    unsigned shift;

    if (value < 2 * STEPS)
        return value;
    shift = 63 - __builtin_clzll(value) - STEP_BITS;
    return shift * STEPS + (value >> shift);
}

static uint64_t middle_of(uint32_t bucket)
{
    unsigned shift;

    if (bucket < 2 * STEPS)
        return bucket;
    shift = bucket / STEPS - 1;
    return ((uint64_t)(bucket % STEPS + STEPS) << shift) + (1ULL << (shift - 1));
}

uint32_t stat_bucket_number(uint64_t value)
{
    return bucket_of(value);
}

uint64_t stat_bucket_middle(uint32_t number)
{
    return middle_of(number);
}

static uint64_t *cell_of(const struct stat_summary *stat, uint32_t bucket)
{
    uint32_t mask = stat->capacity - 1, index = bucket & mask;

    while (stat->cells[index] && (stat->cells[index] & BUCKET_MASK) != bucket)
        index = (index + 1) & mask;
    return &stat->cells[index];
}

static void grow(struct stat_summary *stat)
{
    uint64_t *old = stat->cells;
    uint32_t old_capacity = stat->capacity;

    stat->capacity = old ? 2 * old_capacity : FIRST_CAPACITY;
    stat->cells = memory_zeroed(stat->capacity, sizeof(*stat->cells));
    for (uint32_t i = 0; old && i < old_capacity; i++) {
        if (old[i])
            *cell_of(stat, old[i] & BUCKET_MASK) = old[i];
    }
    free(old);
}

/* Centres the dense buckets on those in use. */
static void make_dense(struct stat_summary *stat)
{
    uint32_t sum = 0, centre;

    for (uint32_t i = 0; i < stat->capacity; i++)
        sum += stat->cells[i] & BUCKET_MASK;
    centre = sum / stat->used;
    stat->dense_first = centre > STAT_DENSE_BUCKETS / 2 ? centre - STAT_DENSE_BUCKETS / 2 : 0;
    stat->dense = memory_zeroed(STAT_DENSE_BUCKETS, sizeof(*stat->dense));
}

static uint16_t *dense_of(const struct stat_summary *stat, uint32_t bucket)
{
    uint32_t index = bucket - stat->dense_first;

    return stat->dense && index < STAT_DENSE_BUCKETS ? &stat->dense[index] : NULL;
}

static void count_in_cell(struct stat_summary *stat, uint32_t bucket, uint64_t count)
{
    uint64_t *cell = cell_of(stat, bucket);

    if (*cell) {
        *cell += count << BUCKET_BITS;
        return;
    }
    *cell = count << BUCKET_BITS | bucket;
    /* At full size every bucket has its own cell. */
    if (++stat->used * 4 > stat->capacity * 3 && stat->capacity <= BUCKET_MASK)
        grow(stat);
    if (stat->used > SPARSE_BUCKETS_MAX && !stat->dense)
        make_dense(stat);
}

static inline void count_in_bucket(struct stat_summary *stat, uint32_t bucket, uint64_t count)
{
    uint16_t *dense = dense_of(stat, bucket);

    if (dense && *dense + count <= UINT16_MAX) {
        *dense += count;
        return;
    }
    if (dense) {
        count += *dense;
        *dense = 0;
    }
    count_in_cell(stat, bucket, count);
}

static inline void need_cells(struct stat_summary *stat)
{
    if (stat->cells)
        return;
    grow(stat);
    if (stat->min)
        count_in_bucket(stat, bucket_of(stat->min), stat->count);
}

__attribute__((noinline)) static size_t count_rare(struct stat_summary *stat, uint32_t bucket)
{
    size_t bytes = stat_bytes(stat);

    need_cells(stat);
    if (bucket)
        count_in_bucket(stat, bucket, 1);
    return stat_bytes(stat) - bytes;
}

static inline size_t add(struct stat_summary *stat, uint64_t value)
{
    size_t grown = 0;

    if (!value && !stat->min) {
        stat->count++;
        return 0;
    }
    if (!stat->count) {
        stat->min = stat->max = value;
    } else if (stat->cells || value != stat->min) {
        uint32_t bucket = bucket_of(value);
        uint16_t *dense = value ? dense_of(stat, bucket) : NULL;

        if (dense && *dense < UINT16_MAX)
            ++*dense;
        else
            grown = count_rare(stat, bucket);
        if (value < stat->min)
            stat->min = value;
        if (value > stat->max)
            stat->max = value;
    }
    stat->count++;
    stat->total += value;
    stat->squares += (unsigned __int128)value * value;
    return grown;
}

size_t stat_add(struct stat_summary *stat, uint64_t value)
{
    return add(stat, value);
}

size_t stat_add_each(struct stat_summary *stats, const uint64_t *values, uint32_t which)
{
    size_t grown = 0;

    /* Histograms outgrow the cache. Asking for all first, with no branch, overlaps the misses. */
    for (uint32_t left = which; left; left &= left - 1) {
        const struct stat_summary *stat = &stats[__builtin_ctz(left)];
        uint32_t index = (bucket_of(values[__builtin_ctz(left)] | 2 * STEPS) - stat->dense_first) %
                         STAT_DENSE_BUCKETS;

        __builtin_prefetch((const void *)((uintptr_t)stat->dense + index * sizeof(*stat->dense)),
                           1);
    }
    for (uint32_t left = which; left; left &= left - 1)
        grown += add(&stats[__builtin_ctz(left)], values[__builtin_ctz(left)]);
    return grown;
}

static void merge_moments(struct stat_summary *into, const struct stat_summary *from)
{
    if (!into->count || from->min < into->min)
        into->min = from->min;
    if (from->max > into->max)
        into->max = from->max;
    into->count += from->count;
    into->total += from->total;
    into->squares += from->squares;
}

void stat_merge(struct stat_summary *into, const struct stat_summary *from)
{
    if (!from->count)
        return;
    if (from->cells) {
        need_cells(into);
        for (uint32_t i = 0; i < from->capacity; i++) {
            if (from->cells[i])
                count_in_bucket(into, from->cells[i] & BUCKET_MASK, from->cells[i] >> BUCKET_BITS);
        }
        for (uint32_t i = 0; from->dense && i < STAT_DENSE_BUCKETS; i++) {
            if (from->dense[i])
                count_in_bucket(into, from->dense_first + i, from->dense[i]);
        }
    } else if (into->cells || (into->count && into->min != from->min)) {
        need_cells(into);
        if (from->min)
            count_in_bucket(into, bucket_of(from->min), from->count);
    }
    merge_moments(into, from);
}

void stat_merge_buckets(struct stat_summary *into, const struct stat_summary *moments,
                        const struct stat_bucket *buckets, size_t bucket_count)
{
    need_cells(into);
    for (size_t i = 0; i < bucket_count; i++) {
        if (buckets[i].value)
            count_in_bucket(into, bucket_of(buckets[i].value), buckets[i].count);
    }
    merge_moments(into, moments);
}

void stat_clear(struct stat_summary *stat)
{
    free(stat->cells);
    free(stat->dense);
    *stat = (struct stat_summary){0};
}

double stat_mean(const struct stat_summary *stat)
{
    return stat->count ? (double)stat->total / (double)stat->count : 0;
}

double stat_stddev(const struct stat_summary *stat)
{
    unsigned __int128 spread;
    uint64_t whole, rest;
    double fraction;

    if (!stat->count)
        return 0;
    /* The squares are taken about the mean's whole part in integers, where nothing cancels. */
    whole = stat->total / stat->count;
    rest = stat->total % stat->count;
    spread =
        stat->squares - (unsigned __int128)whole * stat->total - (unsigned __int128)whole * rest;
    fraction = (double)rest / (double)stat->count;
    return sqrt(fmax(0, (double)spread / (double)stat->count - fraction * fraction));
}

static void mark(uint64_t *bits, uint32_t bucket, bool present)
{
    bits[bucket / 64] |= (uint64_t)present << bucket % 64;
}

size_t stat_buckets(const struct stat_summary *stat, struct stat_bucket buckets[STAT_BUCKETS_MAX])
{
    uint64_t in_cells[(BUCKET_MASK + 1) / 64] = {0};
    uint64_t in_dense[ARRAY_LENGTH(in_cells)] = {0};
    uint64_t zeroes = stat->count;
    size_t count = stat->min == 0;

    if (!stat->cells) {
        buckets[0] = (struct stat_bucket){middle_of(bucket_of(stat->min)), stat->count};
        return stat->count != 0;
    }
    for (uint32_t i = 0; i < stat->capacity; i++)
        mark(in_cells, stat->cells[i] & BUCKET_MASK, stat->cells[i]);
    for (uint32_t bucket = bucket_of(stat->min), last = bucket_of(stat->max);
         stat->dense && bucket <= last; bucket++) {
        const uint16_t *dense = dense_of(stat, bucket);

        mark(in_dense, bucket, dense && *dense);
    }
    for (uint32_t word = 0; word < ARRAY_LENGTH(in_cells); word++) {
        for (uint64_t bits = in_cells[word] | in_dense[word]; bits; bits &= bits - 1) {
            uint32_t bucket = word * 64 + __builtin_ctzll(bits);
            const uint16_t *dense = dense_of(stat, bucket);
            uint64_t total = dense ? *dense : 0;

            if (in_cells[word] & bits & -bits)
                total += *cell_of(stat, bucket) >> BUCKET_BITS;
            buckets[count++] = (struct stat_bucket){middle_of(bucket), total};
            zeroes -= total;
        }
    }
    if (stat->min == 0)
        buckets[0] = (struct stat_bucket){0, zeroes};
    return count;
}

uint64_t stat_percentile(const struct stat_summary *stat, const struct stat_bucket *buckets,
                         size_t bucket_count, unsigned per_mille)
{
    uint64_t rank = (stat->count * per_mille + 999) / 1000, seen = 0;

    for (size_t i = 0; i < bucket_count; i++) {
        seen += buckets[i].count;
        if (seen >= rank) {
            uint64_t value = buckets[i].value;

            return value < stat->min ? stat->min : value > stat->max ? stat->max : value;
        }
    }
    return stat->max;
}
