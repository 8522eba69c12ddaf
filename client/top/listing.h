/* The rows of an interval that `top` shows, and their order. */
#pragma once

#include "top/activity.h"

#define LISTING_FILTER_BYTES 128
#define LISTING_SORT_NAMES "rate, p50, p99, cpu, alloc, pid or tag"

/* In the order of the columns. */
enum listing_sort {
    SORT_PID,
    SORT_TAG,
    SORT_RATE,
    SORT_P50,
    SORT_P99,
    SORT_CPU,
    SORT_ALLOC,
    SORT_COUNT,
};

extern const char *const listing_sort_names[SORT_COUNT];

struct listing {
    enum listing_sort sort;
    const char *tag; /* a glob; or NULL */
    size_t limit;    /* or 0 */
    int64_t pid;     /* the process that was stepped into; or 0 */
    char filter[LISTING_FILTER_BYTES];
};

/* Returns 0 or -EINVAL. */
int listing_parse_sort(struct listing *listing, const char *text);

/* All zeroes is an empty one. It points into an activity. */
struct listed {
    struct region region;
    struct activity_rows rows;
    size_t omitted; /* for the limit */
};

/* Replaces what `listed` holds; `activity` may be NULL. Only `quiet_too` lists the rows with no
 * tag. */
void listing_choose(const struct listing *listing, const struct activity *activity, bool quiet_too,
                    struct listed *listed);
