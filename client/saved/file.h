/* Saved reports and censuses, read from files that may be damaged, foreign or in another encoding.
 */
#pragma once

#include "report/census.h"

#define SAVED_MAX_BYTES (256UL << 20)
/* Memory for each byte of a file, its text included. The densest part of a report, a histogram of
 * two-digit values, takes under 30. */
#define SAVED_MAX_GROWTH 32

/* At most one is set. */
struct saved {
    struct report *report;
    struct census *census;
};

/* Says what is wrong and returns neither, unless the file holds a sound one. "-" is stdin. */
struct saved saved_load(struct region *region, const char *path);

/* The same from memory, where a NUL follows the `size` bytes. */
struct saved saved_parse(struct region *region, const char *data, size_t size,
                         const char **problem);

/* What messages call a path. */
const char *saved_name(const char *path);
