/*
 * Figures as one short JSON string, which a client may ask perfd for. A JSON parser takes ten
 * times as long over the same figures as objects and lists. io.perfd.varlink has the format.
 */
#pragma once

#include "lib/histogram.h"
#include "lib/writer.h"

/* What a report says of one metric, but for the mean and the histogram. */
struct packed_stats {
    uint64_t count, total, min, max;
    double stddev;
    uint64_t percentiles[HISTOGRAM_PERCENTILES];
};

/* These add to a string that write_open(writer, key, '"') has begun. */
void packed_write_number(struct writer *writer, uint64_t number);
void packed_write_stats(struct writer *writer, const struct packed_stats *stats);
void packed_write_buckets(struct writer *writer, const struct histogram_bucket *buckets,
                          size_t count);

/* These move `*text` past what they read, and return false if it is damaged. */
bool packed_read_number(const char **text, uint64_t *number);
bool packed_read_stats(const char **text, struct packed_stats *stats);

/* Reads to the end of the text. */
bool packed_read_buckets(const char *text, struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX],
                         size_t *count);
