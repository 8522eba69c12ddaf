/* The rows of an interval that `top` shows, and their order. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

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
    json_int_t pid;  /* the process that was stepped into; or 0 */
    char filter[LISTING_FILTER_BYTES];
};

/* Returns 0 or -EINVAL. */
int listing_parse_sort(struct listing *listing, const char *text);

/* Returns a new array. With `quiet_too`, a process with no window gets a row with no tag. */
json_t *listing_rows(const struct listing *listing, const json_t *interval, bool quiet_too,
                     size_t *omitted);

/* The interval's entry for that pid, or NULL. */
const json_t *listing_process(const json_t *interval, json_int_t pid);
