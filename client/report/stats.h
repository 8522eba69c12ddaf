/* The statistics of one metric in one row, as docs/reports.md describes them. */
#pragma once

#include <jansson.h>

/* A metric is uneven when its standard deviation is above this share of its mean. */
#define STATS_UNEVEN_SHARE 0.3

/* The statistics of the union of the windows behind an array of statistics. Leaves out
 * `counted_share`, which is weighted by another metric. */
json_t *stats_merge(const json_t *parts);

/* Adds `uneven`, and where that is true `outliers` and `mean_without_outliers`. An outlier lies
 * more than 1.5 interquartile ranges outside the quartiles. */
void stats_add_spread(json_t *stats);
