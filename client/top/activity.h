/* What the traced processes did in one interval of `top`. docs/live.md says what the members mean.
 */
#pragma once

#include "top/totals.h"

/* A window that has been open for this long gets a row and a remark. */
#define ACTIVITY_OLD_NS 1e9

struct activity_process {
    const struct process *status;
    bool measured, partial;
    int64_t duration_ns, lost;  /* if it is measured */
    double coverage, cpu_share; /* or NAN */
    struct health health;       /* its pauses are those of the interval */
};

enum activity_figure {
    ACTIVITY_RATE,
    ACTIVITY_P50_NS,
    ACTIVITY_P90_NS,
    ACTIVITY_P99_NS,
    ACTIVITY_MAX_NS,
    ACTIVITY_CPU_SHARE,
    ACTIVITY_ALLOC_RATE,
    ACTIVITY_FIGURES,
};

struct activity_row {
    const struct activity_process *process;
    const char *tag;            /* NULL in the one row of a process that has no other */
    const struct open_tag *old; /* if the tag has an old open window; `count` may then be 0 */
    int64_t count, without_cpu, without_forks, reduced;
    bool cpu_estimated, alloc_without_forks;
    double figures[ACTIVITY_FIGURES]; /* or NAN */
    struct named_numbers totals, statuses;
};
struct activity_rows LIST_OF(struct activity_row);

struct activity {
    struct region region;
    struct status *status; /* owned; the processes point into it */
    int64_t end_unix_ns, duration_ns;
    struct LIST_OF(struct activity_process) processes;
    struct activity_rows rows;
};

/* Adds a process and its rows. `before` is NULL if its figures began within the interval, and
 * `after` if it has none for the interval. */
void activity_add(struct activity *activity, const struct process *status,
                  const struct totals *before, const struct totals *after);

/* NULL if it has no such process. */
const struct activity_process *activity_find(const struct activity *activity, int64_t pid);

/* NAN if the metric was not measured. */
double activity_total(const struct activity_row *row, const char *metric);

/* The object of `top --json` with those rows, which have tags. */
json_t *activity_encode(const struct activity *activity, const struct activity_rows *rows);

/* Takes NULL too. */
void activity_free(struct activity *activity);
