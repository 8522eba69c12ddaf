#include "lib/packed.h"

#include <string.h>

#define DIGIT_BITS 5
#define BASE (1U << DIGIT_BITS)
#define DIGITS_MAX 13
/* Each begins a run of BASE characters that JSON does not escape. */
#define LAST_ZERO '('
#define OTHER_ZERO ']'

static inline char *spell(char *at, uint64_t number)
{
    for (; number >= BASE; number /= BASE)
        *at++ = (char)(OTHER_ZERO + number % BASE);
    *at++ = (char)(LAST_ZERO + number);
    return at;
}

void packed_write_number(struct writer *writer, uint64_t number)
{
    writer->bytes = spell(writer_room(writer, DIGITS_MAX), number) - writer->text;
}

void packed_write_stats(struct writer *writer, const struct packed_stats *stats)
{
    uint64_t stddev_bits;

    memcpy(&stddev_bits, &stats->stddev, sizeof(stddev_bits));
    packed_write_number(writer, stats->count);
    packed_write_number(writer, stats->total);
    packed_write_number(writer, stats->min);
    packed_write_number(writer, stats->max);
    packed_write_number(writer, stddev_bits);
    for (size_t i = 0; i < HISTOGRAM_PERCENTILES; i++)
        packed_write_number(writer, stats->percentiles[i]);
}

void packed_write_buckets(struct writer *writer, const struct histogram_bucket *buckets,
                          size_t count)
{
    char *at = writer_room(writer, count * 2 * DIGITS_MAX);
    uint64_t next = 0;

    for (const struct histogram_bucket *bucket = buckets; bucket < buckets + count; bucket++) {
        uint64_t number = histogram_bucket_number(bucket->value);

        at = spell(at, 2 * (number - next) + (bucket->count != 1));
        if (bucket->count != 1)
            at = spell(at, bucket->count);
        next = number + 1;
    }
    writer->bytes = at - writer->text;
}

static inline bool read_number(const char **text, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        uint64_t byte = (unsigned char)**text;
        bool last = byte < OTHER_ZERO;
        uint64_t digit = byte - (last ? LAST_ZERO : OTHER_ZERO);

        if (digit >= BASE || digit << shift >> shift != digit)
            return false;
        *number |= digit << shift;
        ++*text;
        if (last)
            return true;
    }
    return false;
}

bool packed_read_number(const char **text, uint64_t *number)
{
    return read_number(text, number);
}

bool packed_read_stats(const char **text, struct packed_stats *stats)
{
    uint64_t stddev_bits = 0;
    bool whole = packed_read_number(text, &stats->count) &&
                 packed_read_number(text, &stats->total) && packed_read_number(text, &stats->min) &&
                 packed_read_number(text, &stats->max) && packed_read_number(text, &stddev_bits);

    memcpy(&stats->stddev, &stddev_bits, sizeof(stddev_bits));
    for (size_t i = 0; whole && i < HISTOGRAM_PERCENTILES; i++)
        whole = packed_read_number(text, &stats->percentiles[i]);
    return whole;
}

bool packed_read_buckets(const char *text, struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX],
                         size_t *count)
{
    struct histogram_bucket *bucket = buckets;

    for (uint64_t number = 0, step; *text; number++, bucket++) {
        if (!read_number(&text, &step) || (number += step / 2) >= HISTOGRAM_BUCKETS_MAX)
            return false;
        *bucket = (struct histogram_bucket){histogram_bucket_middle(number), 1};
        if (step % 2 && !read_number(&text, &bucket->count))
            return false;
    }
    *count = bucket - buckets;
    return true;
}
