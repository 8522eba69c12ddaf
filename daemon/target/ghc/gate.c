/*
 * RtsFlags.TraceFlags.user, which traceEventIO tests from GHC 9.12 on. perfd may write to it, so
 * its address comes from the runtime's code alone: initTracing copies that byte, and no other,
 * into the variable that traceUserMsg tests.
 */
#include "target/ghc/runtime.h"

/* The other trace flags, which initTracing reads too, lie just before it. */
#define NEIGHBOUR_BYTES 16
#define NEIGHBOURS_MIN 3

static size_t count_neighbours(const struct flow *flow, uint64_t flag)
{
    uint32_t seen = 0;

    for (const struct step *step = flow->steps; step < flow->steps + flow->count; step++) {
        uint64_t distance = flag - value_as_address(step->effect.address);

        if (step->effect.loads && distance > 0 && distance <= NEIGHBOUR_BYTES)
            seen |= 1U << distance;
    }
    return __builtin_popcount(seen);
}

/* Counts the different flags that some function copies into `variable`. */
static size_t find_sources(const struct runtime *runtime, uint64_t variable, uint64_t *flag)
{
    const struct function *function = NULL;
    size_t count = 0;

    while ((function = code_next_user(&runtime->code, function, variable))) {
        SCOPED_FLOW flow = flow_function(&runtime->code, function->start);

        for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
            uint64_t source = value_as_global(step->effect.stored);

            if (value_as_address(step->effect.address) != variable || !source || source == *flag)
                continue;
            *flag = source;
            /* A copy that is not of a trace flag leaves the matter in doubt. */
            count += step->effect.stored.load_size == 1 &&
                             count_neighbours(&flow, source) >= NEIGHBOURS_MIN
                         ? 1
                         : 2;
        }
    }
    return count;
}

static uint64_t find_flag(const struct runtime *runtime, uint64_t primop)
{
    struct wrapper wrapper;
    uint64_t flag = 0;
    size_t count = 0;

    if (!primops_wrapper(runtime, primop, &wrapper))
        return 0;

    SCOPED_FLOW tracer = flow_function(&runtime->code, wrapper.callee);

    for (const struct step *step = tracer.steps; step < tracer.steps + tracer.count; step++) {
        uint64_t variable = value_as_address(step->effect.address);

        if (step->effect.loads && variable)
            count += find_sources(runtime, variable, &flag);
    }
    return count == 1 ? flag : 0;
}

void gate_find(struct runtime *runtime)
{
    const uint64_t *entries = runtime->entries;
    uint64_t primop =
        entries[ROUTINE_TRACE_EVENT] ? entries[ROUTINE_TRACE_EVENT] : entries[ROUTINE_TRACE_MARKER];

    if (!primop || !version_at_least(runtime, 9, 12))
        return;
    runtime->result->events_gated = true;

    uint64_t flag = find_flag(runtime, primop);
    const struct binary_segment *segment = binary_segment_at(runtime->code.binary, flag);

    if (flag && segment && segment->writable &&
        (!runtime->flags_size || flag - entries[ROUTINE_FLAGS] < runtime->flags_size))
        runtime->result->events_flag_address = flag;
}
