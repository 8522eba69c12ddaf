/* A metric's sum of squares and histogram as the bytes that docs/history.md describes. */
#pragma once

#include <stdbool.h>

#include "model/stat.h"

#define PACKED_BYTES_MAX (20 + 12 * HISTOGRAM_BUCKETS_MAX)

/* Returns the number of bytes. */
size_t packing_pack(const struct stat_summary *stat, uint8_t packed[PACKED_BYTES_MAX]);

/*
 * Adds to `into` the statistics that have these bytes and the count, total, min and max of
 * `moments`. Returns false, and adds nothing, if they do not fit together.
 */
bool packing_merge(struct stat_summary *into, struct stat_summary moments, const uint8_t *packed,
                   size_t bytes);
