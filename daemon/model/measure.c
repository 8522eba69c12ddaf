#include "model/measure.h"

/* A counter that ran for less of a window than this is not scaled up to the whole. */
#define COUNTED_SHARE_MIN 0.01

void measure_plan_corrected(struct metric_plan *plan)
{
    metric_set_add(&plan->wanted, METRIC_CORRECTED_WALL);
    metric_set_add(&plan->wanted, METRIC_CORRECTED_CPU);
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

/*
 * A part takes its gain out of what is left of the whole. The rows are expanded, and not looped
 * over, since every window passes through here.
 */
#define READ_METER(id, name, unit, title, whole, ...)                                              \
    gained = gain(start, end, METER_##id);                                                         \
    parts_ns += METRIC_##whole == METRIC_WALL ? gained : 0;                                        \
    values[METRIC_##id] = METRIC_##whole == METRIC_WALL || METRIC_##whole == METRIC_BLOCKED        \
                              ? take(&left_ns, gained)                                             \
                              : gained;
#define READ_WANTED_METER(id, ...)                                                                 \
    values[METRIC_##id] = 0;                                                                       \
    if (metric_set_has(&plan->wanted, METRIC_##id)) {                                              \
        READ_METER(id, __VA_ARGS__)                                                                \
    }

#define MOVE_UNWANTED_WAIT(id, ...)                                                                \
    if (!metric_set_has(&plan->wanted, METRIC_##id))                                               \
        values[METRIC_BLOCKED_OTHER] += take(&values[METRIC_##id], UINT64_MAX);

/* Returns by how much the parts of the wall time exceeded it. */
static uint64_t read_meters(const struct metric_plan *plan, const struct reading *start,
                            const struct reading *end, uint64_t *values)
{
    uint64_t left_ns = values[METRIC_WALL] = gain(start, end, METER_TIME), parts_ns = 0, gained;

    OS_METER_ROWS(READ_METER)
    RUNTIME_METER_ROWS(READ_WANTED_METER)
    values[METRIC_RUNQUEUE] = left_ns;
    if (metric_set_has(&plan->wanted, METRIC_BLOCKED_OTHER)) {
        left_ns = values[METRIC_BLOCKED];
        WAIT_ROWS(READ_METER)
        if (!metric_set_has(&plan->wanted, METRIC_BLOCKED_MVAR)) {
            WAIT_ROWS(MOVE_UNWANTED_WAIT)
        }
    }
    values[METRIC_FAULTS] = gain(start, end, METER_FAULTS);
    values[METRIC_SWITCHES] = gain(start, end, METER_SWITCHES);
    return metric_gain(values[METRIC_WALL], parts_ns);
}

static void take_out_probes(const struct reading *start, const struct reading *end,
                            uint64_t *values)
{
    uint64_t cpu_ns = values[METRIC_CPU], waited_ns = values[METRIC_WALL] - cpu_ns;

    values[METRIC_PROBE] = take(&cpu_ns, gain(start, end, METER_PROBE_CPU)) +
                           take(&waited_ns, gain(start, end, METER_PROBE_WAIT));
    values[METRIC_CORRECTED_CPU] = cpu_ns;
    values[METRIC_CORRECTED_WALL] = cpu_ns + waited_ns;
}

static void scale_counters(const struct metric_plan *plan, const struct reading *start,
                           const struct reading *end, struct measurement *measured)
{
    uint64_t cpu_ns = measured->values[METRIC_CPU];

    for (unsigned i = 0; i < plan->counter_count; i++) {
        uint64_t value = gain(start, end, METER_COUNTERS + 2 * i);
        uint64_t uncounted_ns = gain(start, end, METER_COUNTERS + 2 * i + 1);

        measured->uncounted_ns[i] = uncounted_ns < cpu_ns ? uncounted_ns : cpu_ns;
        if (uncounted_ns) {
            double share = uncounted_ns < cpu_ns ? 1 - (double)uncounted_ns / (double)cpu_ns : 0;

            if (share < COUNTED_SHARE_MIN) {
                measured->uncounted_ns[i] = cpu_ns;
                continue;
            }
            value = (uint64_t)((double)value / share);
        }
        measured->values[METRIC_COUNTERS + i] = value;
        metric_set_add(&measured->present, METRIC_COUNTERS + i);
    }
}

static void read_process(const struct process_usage *from, const struct process_usage *to,
                         struct measurement *measured)
{
    measured->values[METRIC_PROCESS_CPU] = to->cpu_ns - from->cpu_ns;
    measured->values[METRIC_GC_CPU] = to->gc_cpu_ns - from->gc_cpu_ns;
    measured->values[METRIC_RTS_CPU] = to->rts_cpu_ns - from->rts_cpu_ns;
    measured->user_ticked_ns = to->user_ticked_ns - from->user_ticked_ns;
    measured->system_ticked_ns = to->system_ticked_ns - from->system_ticked_ns;
}

void measure_window(const struct metric_plan *plan, const struct reading *start,
                    const struct reading *end, struct measurement *measured)
{
    uint64_t *values = measured->values;

    measured->present = plan->wanted;
    measured->missing = measured->cpu_estimated = measured->forks_estimated = 0;
    measured->status = measured->shared = 0;
    measured->counter_count = plan->counter_count;
    measured->clamped_ns = read_meters(plan, start, end, values);
    take_out_probes(start, end, values);
    measured->user_ticked_ns = measured->system_ticked_ns = 0;
    if (metric_set_has(&plan->wanted, METRIC_PROCESS_CPU))
        read_process(&start->process, &end->process, measured);
    scale_counters(plan, start, end, measured);
}
