/* Where the figures with forks lead, and what to say where a report lacks them. */
#pragma once

#include "report/metrics.h"

/* The metric that leads in place of that one, or NULL. */
const char *forks_leader(const char *own);

/* Whether it is a metric that only makes sense with forks. */
bool forks_is_metric(const char *name);

/* Whether some thread is known to have worked for a window of these rows. */
bool forks_any(const struct rows *rows);

/* The same, or perfd had dropped the probes that would tell. */
bool forks_possible(const struct rows *rows);

/* The leader of `own`, unless the rows lack it, or most of their windows do for dropped probes. */
const char *forks_leading(const struct rows *rows, const char *own);

/* In how many windows the metric that `leader` leads for was measured, and `leader` was not. */
int64_t forks_missing(const struct rows *rows, const char *leader);

/* For a table or page whose metrics the user has not `chosen`, after view_windows: takes the
 * metrics of forks out unless there were some, and notes where they were not measured. */
void forks_fit(struct report *report, bool chosen);
