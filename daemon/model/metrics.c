#include "model/metrics.h"

/* A counter that ran for less of a window than this is not scaled up to the whole. */
#define COUNTED_SHARE_MIN 0.01

const struct metric_info metric_table[METRIC_NAMED_COUNT] = {
    [METRIC_WALL] = {"wall_ns", "ns", 0, true},
    [METRIC_CPU] = {"cpu_ns", "ns", 0, true},
    [METRIC_RUNQUEUE] = {"runqueue_ns", "ns", NEEDS_RUN_DELAY, false},
    [METRIC_BLOCKED] = {"blocked_ns", "ns", NEEDS_RUN_DELAY, false},
    [METRIC_GC] = {"gc_ns", "ns", NEEDS_HASKELL | NEEDS_GC, false},
    [METRIC_BLOCKED_MVAR] = {"blocked_mvar_ns", "ns", NEEDS_HASKELL, false},
    [METRIC_BLOCKED_STM] = {"blocked_stm_ns", "ns", NEEDS_HASKELL, false},
    [METRIC_BLOCKED_IO] = {"blocked_io_ns", "ns", NEEDS_HASKELL, false},
    [METRIC_BLOCKED_DELAY] = {"blocked_delay_ns", "ns", NEEDS_HASKELL, false},
    [METRIC_BLOCKED_FOREIGN] = {"blocked_foreign_ns", "ns", NEEDS_HASKELL | NEEDS_RUN_DELAY, false},
    [METRIC_BLOCKED_OTHER] = {"blocked_other_ns", "ns", NEEDS_HASKELL, false},
    [METRIC_ALLOC] = {"alloc_bytes", "bytes", NEEDS_HASKELL | NEEDS_ALLOC, true},
    [METRIC_PROCESS_CPU] = {"process_cpu_ns", "ns", NEEDS_WHOLE_PROCESS, false},
    [METRIC_GC_CPU] = {"gc_cpu_ns", "ns", NEEDS_WHOLE_PROCESS | NEEDS_HASKELL | NEEDS_GC, false},
    [METRIC_RTS_CPU] = {"rts_cpu_ns", "ns", NEEDS_WHOLE_PROCESS | NEEDS_HASKELL | NEEDS_GC, false},
};

uint32_t metrics_possible(unsigned met)
{
    uint32_t possible = 0;

    for (unsigned metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        if (!(metric_table[metric].needs & ~met))
            possible |= METRIC_BIT(metric);
    }
    return possible;
}

static uint64_t gain(const struct reading *start, const struct reading *end, unsigned meter)
{
    return metric_gain(start->meters[meter], end->meters[meter]);
}

/* Takes up to `wanted` out of `*left`. The clocks behind the meters differ by microseconds. */
static uint64_t take(uint64_t *left, uint64_t wanted)
{
    uint64_t taken = wanted < *left ? wanted : *left;

    *left -= taken;
    return taken;
}

static void split_wall_time(const struct metric_plan *plan, const struct reading *start,
                            const struct reading *end, uint64_t *values)
{
    uint64_t left_ns = values[METRIC_WALL] = gain(start, end, METER_TIME);

    values[METRIC_CPU] = take(&left_ns, gain(start, end, METER_CPU));
    values[METRIC_BLOCKED] = take(&left_ns, gain(start, end, METER_BLOCKED));
    if (plan->wanted & METRIC_BIT(METRIC_GC))
        values[METRIC_GC] = take(&left_ns, gain(start, end, METER_GC));
    values[METRIC_RUNQUEUE] = left_ns;

    if (plan->wanted & METRIC_BIT(METRIC_BLOCKED_MVAR)) {
        left_ns = values[METRIC_BLOCKED];
        for (unsigned i = 0; i <= METER_BLOCKED_OTHER - METER_BLOCKED_MVAR; i++)
            values[METRIC_BLOCKED_MVAR + i] =
                take(&left_ns, gain(start, end, METER_BLOCKED_MVAR + i));
    }
}

static void scale_counters(const struct metric_plan *plan, const struct reading *start,
                           const struct reading *end, struct sample *sample)
{
    uint64_t cpu_ns = sample->values[METRIC_CPU];

    for (unsigned i = 0; i < plan->counter_count; i++) {
        uint64_t value = gain(start, end, METER_COUNTERS + 2 * i);
        uint64_t uncounted_ns = gain(start, end, METER_COUNTERS + 2 * i + 1);

        sample->uncounted_ns[i] = uncounted_ns < cpu_ns ? uncounted_ns : cpu_ns;
        if (uncounted_ns) {
            double share = uncounted_ns < cpu_ns ? 1 - (double)uncounted_ns / (double)cpu_ns : 0;

            if (share < COUNTED_SHARE_MIN) {
                sample->uncounted_ns[i] = cpu_ns;
                continue;
            }
            value = (uint64_t)((double)value / share);
        }
        sample->values[METRIC_COUNTERS + i] = value;
        sample->present |= METRIC_BIT(METRIC_COUNTERS + i);
    }
}

void metrics_subtract(const struct metric_plan *plan, const struct reading *start,
                      const struct reading *end, struct sample *sample)
{
    /* Half of each of its own markers falls inside a window, and all of those between them. */
    uint64_t cost_ns = plan->marker_cost_ns * (end->markers - start->markers);
    const struct process_usage *from = &start->process, *to = &end->process;
    uint64_t *values = sample->values;

    sample->present = plan->wanted;
    sample->counter_count = plan->counter_count;
    split_wall_time(plan, start, end, values);
    values[METRIC_ALLOC] =
        plan->wanted & METRIC_BIT(METRIC_ALLOC) ? gain(start, end, METER_ALLOC) : 0;
    values[METRIC_FAULTS] = gain(start, end, METER_FAULTS);
    values[METRIC_SWITCHES] = gain(start, end, METER_SWITCHES);
    values[METRIC_CORRECTED_WALL] = metric_gain(cost_ns, values[METRIC_WALL]);
    values[METRIC_CORRECTED_CPU] = metric_gain(cost_ns, values[METRIC_CPU]);
    values[METRIC_PROCESS_CPU] = to->cpu_ns - from->cpu_ns;
    values[METRIC_GC_CPU] = to->gc_cpu_ns - from->gc_cpu_ns;
    values[METRIC_RTS_CPU] = to->rts_cpu_ns - from->rts_cpu_ns;
    sample->user_ticked_ns = to->user_ticked_ns - from->user_ticked_ns;
    sample->system_ticked_ns = to->system_ticked_ns - from->system_ticked_ns;
    scale_counters(plan, start, end, sample);
}
