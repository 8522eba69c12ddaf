/* The stored format of reports, version 1, as docs/reports.md describes it. */
#pragma once

#include <jansson.h>

/* In `units`, in `unavailable`, and in one row. */
#define SAVED_MAX_METRICS 256

/* Checks every field that perfctl reads, and that the statistics agree with each other. It makes
 * whole numbers integers, and fills in the counts and units that a report may leave out. Returns
 * NULL, or what is wrong, which the caller frees. */
char *saved_check(json_t *report);
