#include "model/stat.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "support/memory.h"

#define STEP_BITS 6
#define STEPS (1U << STEP_BITS)
#define BUCKET_BITS 12
#define BUCKET_MASK ((1U << BUCKET_BITS) - 1)
#define FIRST_CAPACITY 8
#define CAPACITY_MAX 128

static uint32_t bucket_of(uint64_t value)
{
    unsigned shift = 63 - __builtin_clzll(value | STEPS) - STEP_BITS;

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

static bool has_histogram(const struct stat_summary *stat)
{
    return stat->width || stat->capacity;
}

/* The digits cover whole steps of buckets, and never that of zero. */
static uint32_t step_start(uint32_t bucket)
{
    return (bucket - 1) / STEPS * STEPS + 1;
}

static uint32_t width_for(uint32_t lowest, uint32_t highest)
{
    return step_start(highest) + STEPS - step_start(lowest);
}

/* Makes the digits reach from the one bucket to the other. It must have no cells. */
static void widen(struct stat_summary *stat, uint32_t lowest, uint32_t highest)
{
    struct stat_summary old = *stat;

    if (old.width && old.first < lowest)
        lowest = old.first;
    if (old.width && old.first + old.width - 1U > highest)
        highest = old.first + old.width - 1;
    if (width_for(lowest, highest) == old.width)
        return;
    stat->first = step_start(lowest);
    stat->width = width_for(lowest, highest);
    stat->depth = old.width ? old.depth : 1;
    stat->digits = memory_zeroed(stat->depth, stat->width);
    for (size_t row = 0; row < old.depth; row++)
        memcpy(stat->digits + row * stat->width + (old.first - stat->first),
               old.digits + row * old.width, old.width);
    free(old.digits);
}

static void count_in_digits(struct stat_summary *stat, uint32_t bucket, uint64_t count)
{
    if (bucket - stat->first >= stat->width)
        widen(stat, bucket, bucket);
    for (size_t row = 0; count; row++, count >>= 8) {
        uint8_t *digit;

        if (row == stat->depth) {
            stat->digits = memory_resize(stat->digits, ++stat->depth, stat->width);
            memset(stat->digits + row * stat->width, 0, stat->width);
        }
        digit = stat->digits + row * stat->width + (bucket - stat->first);
        count += *digit;
        *digit = (uint8_t)count;
    }
}

static uint64_t count_at(const struct stat_summary *stat, size_t index)
{
    uint64_t count = 0;

    for (size_t row = stat->depth; row--;)
        count = count << 8 | stat->digits[row * stat->width + index];
    return count;
}

/* Makes room for that bucket in a larger table, or in digits if those are no larger. */
static void grow(struct stat_summary *stat, uint32_t bucket)
{
    uint32_t old_capacity = stat->capacity, lowest = bucket, highest = bucket;
    uint32_t capacity = old_capacity ? 2 * old_capacity : FIRST_CAPACITY;
    uint64_t *old = stat->cells;

    for (uint32_t i = 0; i < old_capacity; i++) {
        uint32_t other = old[i] ? old[i] & BUCKET_MASK : bucket;

        lowest = other < lowest ? other : lowest;
        highest = other > highest ? other : highest;
    }
    if (capacity > CAPACITY_MAX || width_for(lowest, highest) <= capacity * sizeof(*old)) {
        stat->capacity = stat->used = 0;
        stat->digits = NULL;
        widen(stat, lowest, highest);
    } else {
        stat->capacity = capacity;
        stat->cells = memory_zeroed(capacity, sizeof(*old));
    }
    for (uint32_t i = 0; i < old_capacity; i++) {
        if (old[i] && stat->width)
            count_in_digits(stat, old[i] & BUCKET_MASK, old[i] >> BUCKET_BITS);
        else if (old[i])
            *cell_of(stat, old[i] & BUCKET_MASK) = old[i];
    }
    free(old);
}

static void count_in_bucket(struct stat_summary *stat, uint32_t bucket, uint64_t count)
{
    uint64_t *cell;

    if (!stat->width && stat->used * 4 >= stat->capacity * 3 && !*cell_of(stat, bucket))
        grow(stat, bucket);
    if (stat->width) {
        count_in_digits(stat, bucket, count);
        return;
    }
    cell = cell_of(stat, bucket);
    stat->used += !*cell;
    *cell = (*cell | bucket) + (count << BUCKET_BITS);
}

static void need_histogram(struct stat_summary *stat)
{
    if (has_histogram(stat))
        return;
    stat->capacity = FIRST_CAPACITY;
    stat->cells = memory_zeroed(FIRST_CAPACITY, sizeof(*stat->cells));
    if (stat->min)
        count_in_bucket(stat, bucket_of(stat->min), stat->count);
}

__attribute__((noinline)) static size_t count_rare(struct stat_summary *stat, uint64_t value)
{
    size_t bytes = stat_bytes(stat);

    if (!stat->count)
        stat->min = value;
    if (!has_histogram(stat) && value == stat->min)
        return 0;
    need_histogram(stat);
    if (value)
        count_in_bucket(stat, bucket_of(value), 1);
    return stat_bytes(stat) - bytes;
}

static inline size_t add(struct stat_summary *stat, uint64_t value)
{
    uint32_t index = bucket_of(value) - stat->first;
    size_t grown = 0;

    if (__builtin_expect(index < stat->width && stat->digits[index] < UINT8_MAX, true))
        stat->digits[index]++;
    else
        grown = count_rare(stat, value);
    stat->min = value < stat->min ? value : stat->min;
    stat->max = value > stat->max ? value : stat->max;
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
    uint32_t busy = 0;
    size_t grown = 0;

    /*
     * Which values are yet another zero is hard to predict, and histograms outgrow the cache. A
     * first pass with no branch counts those zeroes, and overlaps the misses of the rest.
     */
    for (uint32_t left = which; left; left &= left - 1) {
        struct stat_summary *stat = &stats[__builtin_ctz(left)];
        uint64_t value = values[__builtin_ctz(left)];
        uint32_t is_busy = (value | stat->min) != 0;
        uint32_t index = (bucket_of(value) - stat->first) & -is_busy;

        stat->count += !is_busy;
        busy |= left & -left & -is_busy;
        __builtin_prefetch((const void *)((uintptr_t)stat->digits + index), 1);
    }
    for (; busy; busy &= busy - 1)
        grown += add(&stats[__builtin_ctz(busy)], values[__builtin_ctz(busy)]);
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
    if (has_histogram(from)) {
        need_histogram(into);
        for (uint32_t i = 0; i < from->capacity; i++) {
            if (from->cells[i])
                count_in_bucket(into, from->cells[i] & BUCKET_MASK, from->cells[i] >> BUCKET_BITS);
        }
        for (uint32_t i = 0; i < from->width; i++) {
            uint64_t count = count_at(from, i);

            if (count)
                count_in_bucket(into, from->first + i, count);
        }
    } else if (has_histogram(into) || (into->count && into->min != from->min)) {
        need_histogram(into);
        if (from->min)
            count_in_bucket(into, bucket_of(from->min), from->count);
    }
    merge_moments(into, from);
}

void stat_merge_buckets(struct stat_summary *into, const struct stat_summary *moments,
                        const struct stat_bucket *buckets, size_t bucket_count)
{
    need_histogram(into);
    for (size_t i = 0; i < bucket_count; i++) {
        if (buckets[i].value)
            count_in_bucket(into, bucket_of(buckets[i].value), buckets[i].count);
    }
    merge_moments(into, moments);
}

void stat_clear(struct stat_summary *stat)
{
    free(stat->cells);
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

/* These two write ascending, and return the end. */
static struct stat_bucket *list_cells(const struct stat_summary *stat, struct stat_bucket *next)
{
    uint64_t in_use[(BUCKET_MASK + 1) / 64] = {0};

    for (uint32_t i = 0; i < stat->capacity; i++) {
        uint32_t bucket = stat->cells[i] & BUCKET_MASK;

        in_use[bucket / 64] |= (uint64_t)(bucket != 0) << bucket % 64;
    }
    for (uint32_t word = 0; word < ARRAY_LENGTH(in_use); word++) {
        for (uint64_t bits = in_use[word]; bits; bits &= bits - 1) {
            uint32_t bucket = word * 64 + __builtin_ctzll(bits);

            *next++ =
                (struct stat_bucket){middle_of(bucket), *cell_of(stat, bucket) >> BUCKET_BITS};
        }
    }
    return next;
}

static struct stat_bucket *list_digits(const struct stat_summary *stat, struct stat_bucket *next)
{
    for (uint32_t i = 0; i < stat->width; i++) {
        uint64_t count = count_at(stat, i);

        if (count)
            *next++ = (struct stat_bucket){middle_of(stat->first + i), count};
    }
    return next;
}

size_t stat_buckets(const struct stat_summary *stat, struct stat_bucket buckets[STAT_BUCKETS_MAX])
{
    struct stat_bucket *first = buckets + (stat->min == 0), *end;

    if (!has_histogram(stat)) {
        buckets[0] = (struct stat_bucket){middle_of(bucket_of(stat->min)), stat->count};
        return stat->count != 0;
    }
    end = stat->width ? list_digits(stat, first) : list_cells(stat, first);
    if (stat->min == 0) {
        buckets[0] = (struct stat_bucket){0, stat->count};
        for (const struct stat_bucket *bucket = first; bucket < end; bucket++)
            buckets[0].count -= bucket->count;
    }
    return end - buckets;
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
