/* The metrics of a window, and how they follow from the meters at its two ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <perfd/records.h>

enum metric {
    METRIC_WALL,
    METRIC_CPU,
    METRIC_RUNQUEUE,
    METRIC_BLOCKED,
    METRIC_GC,
    METRIC_BLOCKED_MVAR,
    METRIC_BLOCKED_STM,
    METRIC_BLOCKED_IO,
    METRIC_BLOCKED_DELAY,
    METRIC_BLOCKED_FOREIGN,
    METRIC_BLOCKED_OTHER,
    METRIC_ALLOC,
    METRIC_PROCESS_CPU,
    METRIC_GC_CPU,
    METRIC_RTS_CPU,
    METRIC_NAMED_COUNT,
    /* These are reported under the names of the events that were asked for. */
    METRIC_FAULTS = METRIC_NAMED_COUNT,
    METRIC_SWITCHES,
    METRIC_CORRECTED_WALL,
    METRIC_CORRECTED_CPU,
    METRIC_COUNTERS,
    METRIC_MAX = METRIC_COUNTERS + PROCESS_COUNTERS_MAX,
};

#define METRIC_BIT(metric) (1U << (metric))

_Static_assert(METRIC_MAX <= 32, "a set of metrics is a 32-bit mask");

/* What a metric needs in order to be measured. */
enum metric_need {
    NEEDS_HASKELL = 1 << 0,
    NEEDS_GC = 1 << 1,
    NEEDS_ALLOC = 1 << 2,
    NEEDS_WHOLE_PROCESS = 1 << 3,
    NEEDS_RUN_DELAY = 1 << 4,
};

struct metric_info {
    const char *name;
    const char *unit;
    unsigned needs;
    bool distribution_exported; /* to Prometheus, which gets only the totals of the others */
};

extern const struct metric_info metric_table[METRIC_NAMED_COUNT];

/* The named metrics whose needs are all among `met`. */
uint32_t metrics_possible(unsigned met);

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
    uint64_t markers; /* that the thread has sent */
    struct process_usage process;
    uint64_t meters[METER_MAX];
};

/* One closed window. */
struct sample {
    uint32_t present; /* a set of metrics */
    unsigned counter_count;
    uint64_t values[METRIC_MAX];
    uint64_t uncounted_ns[PROCESS_COUNTERS_MAX];
    uint64_t user_ticked_ns;
    uint64_t system_ticked_ns;
    uint64_t self_wall_ns;
    uint64_t self_cpu_ns;
    /* What no window that closed earlier has accounted for. */
    uint64_t new_cpu_ns;
    uint64_t new_alloc_bytes;
};

/* How one kind of thread is measured in a process. */
struct metric_plan {
    uint32_t wanted; /* a set of metrics, without the counters */
    unsigned counter_count;
    uint64_t marker_cost_ns;
};

static inline uint64_t metric_gain(uint64_t from, uint64_t to)
{
    return (int64_t)(to - from) > 0 ? to - from : 0;
}

/* Fills in the metrics of `sample`. The parts of the wall time always add up to it. */
void metrics_subtract(const struct metric_plan *plan, const struct reading *start,
                      const struct reading *end, struct sample *sample);
