/* How the metrics of a window follow from the meters at its two ends. */
#pragma once

#include <perfd/records.h>

#include "lib/metric.h"

/* What the whole process has used, as running totals. */
struct process_usage {
    uint64_t cpu_ns;
    uint64_t gc_cpu_ns;
    uint64_t rts_cpu_ns;
    uint64_t user_ticked_ns;
    uint64_t system_ticked_ns;
};

/* One end of a window. */
struct reading {
    struct process_usage process;
    uint64_t meters[METER_MAX];
};

/* One closed window. */
struct measurement {
    struct metric_set present;
    unsigned counter_count;
    uint64_t values[METRIC_MAX];
    uint64_t uncounted_ns[PROCESS_COUNTERS_MAX];
    uint64_t clamped_ns; /* what its parts read beyond its wall time, and lost to fit it */
    uint64_t user_ticked_ns;
    uint64_t system_ticked_ns;
    uint64_t self_wall_ns;
    uint64_t self_cpu_ns;
    /* What no window that closed earlier has accounted for. */
    uint64_t new_cpu_ns;
    uint64_t new_alloc_bytes;
    bool forks_unknown; /* a loss or a limit took away its figures with forks */
    uint8_t missing;    /* the set of model/outages.h that was so at some time in it */
    /* METRIC_CPU and METRIC_CPU_WITH_FORKS are not present, and their values are estimates. */
    bool cpu_estimated, forks_estimated;
    uint16_t status; /* of a request's response; else 0 */
    bool shared;     /* a request that has only its wall time */
};

/* How one kind of thread is measured in a process. */
struct metric_plan {
    struct metric_set wanted; /* without the counters */
    unsigned counter_count;
    uint64_t marker_cost_ns;
};

/* Adds the wall and CPU time less the cost of the probes. */
void measure_plan_corrected(struct metric_plan *plan);

/* Fills in the metrics of `measured`. The parts of the wall time always add up to it. */
void measure_window(const struct metric_plan *plan, const struct reading *start,
                    const struct reading *end, struct measurement *measured);

/* The probes' share of the CPU time, which includes them, or of the time if that is more. Their
 * cost is an estimate and can pass both, but a share cannot pass 1. */
static inline double measure_overhead(uint64_t probe_ns, uint64_t cpu_ns, uint64_t time_ns)
{
    uint64_t whole_ns = cpu_ns > time_ns ? cpu_ns : time_ns;

    return probe_ns < whole_ns ? (double)probe_ns / (double)whole_ns : probe_ns != 0;
}
