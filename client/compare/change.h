/* How one statistic of one metric changed, with a confidence interval. docs/compare.md gives the
 * method. */
#pragma once

#include "report/types.h"

/* On each side, for any statistic. */
#define CHANGE_MIN_WINDOWS 10

struct change {
    enum {
        CHANGE_KNOWN,
        CHANGE_TOO_FEW,
        CHANGE_NO_SPREAD /* a standard deviation or a histogram is missing */
    } state;
    double old, new; /* over the windows of all runs; NAN if they lack the statistic */
    double old_count, new_count;
    double needed_count; /* on each side */
    double low, high;    /* of new / old, from 0 to INFINITY; NAN unless known */
    bool between_runs;   /* whether the interval holds the noise between runs */
};

/* Each list holds the metric's statistics in each run, of which there is at least one. The
 * interval misses the true ratio with a probability of at most `alpha`. */
struct change change_estimate(const struct stats_list *old_runs, const struct stats_list *new_runs,
                              enum stat_id stat, double alpha);

/* new / old, which is 1 if both are zero. */
static inline double change_ratio(const struct change *change)
{
    return change->new == change->old ? 1 : change->new / change->old;
}
