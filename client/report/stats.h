/* The statistics of one metric in one row, as docs/reports.md describes them. */
#pragma once

#include "report/types.h"

/* A metric is uneven when its standard deviation is above this share of its mean. */
#define STATS_UNEVEN_SHARE 0.3

/* As --sort and CSV spell them. */
extern const char *const stats_names[STAT_COUNTED_SHARE + 1];

/* A metric's statistics in several rows or runs. */
struct stats_group {
    const char *metric;
    struct stats_list parts;
};
struct stats_groups LIST_OF(struct stats_group);

/* The statistics of the union of the parts' windows. Leaves out the metric's name, and
 * `counted_share`, which is weighted by another metric. */
struct stats *stats_merge(struct region *region, const struct stats_list *parts);

/* Those of its windows that are not estimated. All is unknown if there are none. */
struct stats stats_exact(const struct stats *stats);

/* The value of that rank, from 1, in the histogram. */
int64_t stats_value_at(const struct stats *stats, uint64_t rank);

/* Adds `uneven`, and where that is true `outliers` and `mean_without_outliers`. An outlier lies
 * more than 1.5 interquartile ranges outside the quartiles. */
void stats_add_spread(struct stats *stats);
