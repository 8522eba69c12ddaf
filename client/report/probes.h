/* How much of a row is the probes' own cost, and whether a time that is corrected for it holds. */
#pragma once

#include "report/types.h"

/* A larger share is shown beside the row. */
#define PROBES_NOTABLE_SHARE 0.1
/* The cost is known to about a quarter, so what is left after a larger share can be over 25% off.
 */
#define PROBES_CORRECTABLE_SHARE 0.5

extern const char *const probes_timed_names[TIMED_COUNT];

/* TIMED_COUNT for any other metric. */
enum timed probes_timed(const char *metric);

/* Sums the rows' `probes` into `merged`, if all have it. */
void probes_merge(struct row *merged, const struct rows *rows);

/* Adds to a row's `probes` what follows from its totals. Call it before metrics are left out. */
void probes_add_shares(struct row *row);

bool probes_notable(const struct probe_cost *probes);

/* What --corrected has taken from the row's total of that metric. */
double probes_subtracted_ns(const struct row *row, const char *metric);

/* Whether the metric is corrected, and by too much to be trusted. */
bool probes_rough(const struct row *row, const char *metric);
