#include "model/stat.h"

#include <endian.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

#define BUCKET_BITS 12
#define BUCKET_MASK ((1U << BUCKET_BITS) - 1)
#define FIRST_CAPACITY 8
#define CAPACITY_MAX 128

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
    return (bucket - 1) / HISTOGRAM_STEPS * HISTOGRAM_STEPS + 1;
}

static uint32_t width_for(uint32_t lowest, uint32_t highest)
{
    return step_start(highest) + HISTOGRAM_STEPS - step_start(lowest);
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
        count_in_bucket(stat, histogram_bucket_number(stat->min), stat->count);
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
        count_in_bucket(stat, histogram_bucket_number(value), 1);
    return stat_bytes(stat) - bytes;
}

/* Returns false if the bucket has no cell yet. */
static inline bool count_in_cell(struct stat_summary *stat, uint32_t bucket)
{
    uint64_t *cell = cell_of(stat, bucket);

    *cell += *cell ? 1U << BUCKET_BITS : 0;
    return *cell;
}

/* `index` is that of the value's bucket less `first`, which is 0 unless it has digits. */
static inline size_t add(struct stat_summary *stat, uint64_t value, uint32_t index)
{
    size_t grown = 0;

    if (__builtin_expect(index < stat->width && stat->digits[index] < UINT8_MAX, true))
        stat->digits[index]++;
    else if (!stat->capacity || !count_in_cell(stat, index))
        grown = count_rare(stat, value);
    stat->min = value < stat->min ? value : stat->min;
    stat->max = value > stat->max ? value : stat->max;
    stat->count++;
    stat->total += value;
    stat->squares += (unsigned __int128)value * value;
    return grown;
}

size_t stat_add_each(struct stat_summary *stats, const uint64_t *values, uint64_t which)
{
    uint8_t busy[64];
    uint32_t indexes[64];
    size_t busy_count = 0, grown = 0;

    /* Which values are yet another zero is hard to predict, so they are counted with no branch. */
    for (; which; which &= which - 1) {
        size_t i = (unsigned)__builtin_ctzll(which);
        bool is_zero = !(values[i] | stats[i].min);

        stats[i].count += is_zero;
        busy[busy_count] = i;
        busy_count += !is_zero;
    }
    /* Histograms outgrow the cache, and this overlaps the misses. A wild address would be slow. */
    for (size_t n = 0; n < busy_count; n++) {
        const struct stat_summary *stat = &stats[busy[n]];
        uint32_t index = indexes[n] = histogram_bucket_number(values[busy[n]]) - stat->first;

        __builtin_prefetch(index < stat->width ? stat->digits + index : (const void *)stat, 1);
    }
    for (size_t n = 0; n < busy_count; n++)
        grown += add(&stats[busy[n]], values[busy[n]], indexes[n]);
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
            count_in_bucket(into, histogram_bucket_number(from->min), from->count);
    }
    merge_moments(into, from);
}

void stat_merge_buckets(struct stat_summary *into, const struct stat_summary *moments,
                        const struct histogram_bucket *buckets, size_t bucket_count)
{
    need_histogram(into);
    for (size_t i = 0; i < bucket_count; i++) {
        if (buckets[i].value)
            count_in_bucket(into, histogram_bucket_number(buckets[i].value), buckets[i].count);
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

/* A bit for each of 64 bytes. Which are zero is hard to predict, so it has no branch on that. */
static uint64_t nonzero_bytes(const uint8_t *bytes)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f, gather = 0x0002040810204081;
    uint64_t bits = 0, word;

    for (size_t i = 0; i < 64; i += sizeof(word)) {
        memcpy(&word, bytes + i, sizeof(word));
        word = le64toh(word);
        /* The top bit of each byte that has any, and then those eight side by side. */
        word = (word | ((word & low_bits) + low_bits)) & ~low_bits;
        bits |= word * gather >> 56 << i;
    }
    return bits;
}

/* These two write ascending, and return the end. */
static struct histogram_bucket *list_cells(const struct stat_summary *stat,
                                           struct histogram_bucket *next)
{
    uint64_t in_use[(BUCKET_MASK + 1) / 64] = {0};

    for (uint32_t i = 0; i < stat->capacity; i++) {
        uint32_t bucket = stat->cells[i] & BUCKET_MASK;

        in_use[bucket / 64] |= (uint64_t)(bucket != 0) << bucket % 64;
    }
    for (uint32_t word = 0; word < ARRAY_LENGTH(in_use); word++) {
        for (uint64_t bits = in_use[word]; bits; bits &= bits - 1) {
            uint32_t bucket = word * 64 + __builtin_ctzll(bits);

            *next++ = (struct histogram_bucket){histogram_bucket_middle(bucket),
                                                *cell_of(stat, bucket) >> BUCKET_BITS};
        }
    }
    return next;
}

static struct histogram_bucket *list_digits(const struct stat_summary *stat,
                                            struct histogram_bucket *next)
{
    for (uint32_t step = 0; step < stat->width; step += HISTOGRAM_STEPS) {
        uint64_t in_use = 0;

        for (size_t row = 0; row < stat->depth; row++)
            in_use |= nonzero_bytes(stat->digits + row * stat->width + step);
        for (; in_use; in_use &= in_use - 1) {
            uint32_t i = step + __builtin_ctzll(in_use);

            *next++ = (struct histogram_bucket){histogram_bucket_middle(stat->first + i),
                                                count_at(stat, i)};
        }
    }
    return next;
}

size_t stat_buckets(const struct stat_summary *stat,
                    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX])
{
    struct histogram_bucket *first = buckets + (stat->min == 0), *end;

    if (!has_histogram(stat)) {
        buckets[0] = (struct histogram_bucket){
            histogram_bucket_middle(histogram_bucket_number(stat->min)), stat->count};
        return stat->count != 0;
    }
    end = stat->width ? list_digits(stat, first) : list_cells(stat, first);
    if (stat->min == 0) {
        buckets[0] = (struct histogram_bucket){0, stat->count};
        for (const struct histogram_bucket *bucket = first; bucket < end; bucket++)
            buckets[0].count -= bucket->count;
    }
    return end - buckets;
}
