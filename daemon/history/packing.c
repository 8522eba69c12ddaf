#include "history/packing.h"

#define COUNT_MAX (1ULL << 44) /* so that those of many hours still fit a cell of stat.c */

static uint8_t *put_number(uint8_t *at, unsigned __int128 number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)number | 0x80;
    *at++ = (uint8_t)number;
    return at;
}

static bool get_number(const uint8_t **at, const uint8_t *end, unsigned __int128 *number)
{
    *number = 0;
    for (unsigned shift = 0; *at < end && shift < 128; shift += 7) {
        uint8_t byte = *(*at)++;

        *number |= (unsigned __int128)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

size_t packing_pack(const struct stat_summary *stat, uint8_t packed[PACKED_BYTES_MAX])
{
    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    size_t count = stat_buckets(stat, buckets);
    uint8_t *at = put_number(packed, stat->squares);
    uint32_t next = 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t number = histogram_bucket_number(buckets[i].value);

        at = put_number(put_number(at, number - next), buckets[i].count);
        next = number + 1;
    }
    return at - packed;
}

bool packing_merge(struct stat_summary *into, struct stat_summary moments, const uint8_t *packed,
                   size_t bytes)
{
    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    const uint8_t *at = packed, *end;
    uint64_t left = moments.count;
    size_t count = 0;

    if (!packed || !left || left > COUNT_MAX)
        return false;
    end = packed + bytes;
    if (!get_number(&at, end, &moments.squares))
        return false;
    for (uint32_t next = 0; at < end; next++) {
        unsigned __int128 skipped, windows;

        if (!get_number(&at, end, &skipped) || !get_number(&at, end, &windows) ||
            skipped >= HISTOGRAM_BUCKETS_MAX - next || !windows || windows > left)
            return false;
        next += (uint32_t)skipped;
        left -= (uint64_t)windows;
        buckets[count++] =
            (struct histogram_bucket){histogram_bucket_middle(next), (uint64_t)windows};
    }
    if (left || histogram_bucket_number(buckets[0].value) != histogram_bucket_number(moments.min) ||
        histogram_bucket_number(buckets[count - 1].value) != histogram_bucket_number(moments.max) ||
        moments.min > moments.max || moments.total / moments.count < moments.min ||
        moments.total / moments.count > moments.max)
        return false;
    stat_merge_buckets(into, &moments, buckets, count);
    return true;
}
