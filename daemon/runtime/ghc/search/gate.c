/*
 * RtsFlags.TraceFlags.user, which traceEventIO tests from GHC 9.12 on, and the package
 * ghc-trace-events always. perfd may write to it, so its address comes from the runtime's code
 * alone: initTracing copies that byte, and no other, into the variable that traceUserMsg tests.
 */
#include "runtime/ghc/search/steps.h"

/* The other trace flags, which initTracing reads too, lie just before it. */
#define NEIGHBOUR_BYTES 16
#define NEIGHBOURS_MIN 3
#define FLAGS_BYTES_MAX 512 /* from the bell's flag to the trace flags */

static size_t count_neighbours(const struct flow *flow, uint64_t flag)
{
    uint32_t seen = 0;

    for (const struct flow_step *step = flow->steps; step < flow->steps + flow->count; step++) {
        uint64_t distance = flag - value_as_address(step->effect.address);

        if (step->effect.loads && distance > 0 && distance <= NEIGHBOUR_BYTES)
            seen |= 1U << distance;
    }
    return __builtin_popcount(seen);
}

/* Counts the different flags that some function copies into `variable`. */
static size_t find_sources(const struct analysis *analysis, uint64_t variable, uint64_t *flag)
{
    const struct function *function = NULL;
    size_t count = 0;

    while ((function = code_next_user(analysis->code, function, variable))) {
        SCOPED_FLOW flow = flow_function(analysis->code, function->start);

        for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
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

static uint64_t find_flag(const struct analysis *analysis, uint64_t primop)
{
    struct wrapper wrapper;
    uint64_t flag = 0;
    size_t count = 0;

    if (!primops_wrapper(analysis, primop, &wrapper))
        return 0;

    SCOPED_FLOW tracer = flow_function(analysis->code, wrapper.callee);

    for (const struct flow_step *step = tracer.steps; step < tracer.steps + tracer.count; step++) {
        uint64_t variable = value_as_address(step->effect.address);

        if (step->effect.loads && variable)
            count += find_sources(analysis, variable, &flag);
    }
    return count == 1 ? flag : 0;
}

/* The first byte that stat_startGC reads is in RtsFlags, and tells whether to ring the bell. */
static uint64_t find_bell_flag(const struct analysis *analysis)
{
    SCOPED_FLOW flow = flow_function(analysis->code, analysis->entries[ROUTINE_GC_START]);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->effect.loads && step->effect.size == 1)
            return value_as_address(step->effect.address);
    }
    return 0;
}

/* The package's one C function returns the flag, as none in the runtime or in base does. */
static bool uses_trace_events(const struct analysis *analysis, uint64_t flag)
{
    uint64_t first = flag ?: find_bell_flag(analysis);

    if (analysis->entries[ROUTINE_PACKAGE_FLAG_READER] || analysis->has_all_symbols)
        return analysis->entries[ROUTINE_PACKAGE_FLAG_READER] != 0;
    /* A runtime without the eventlog never reads the flag, so only its neighbours are known. */
    return first &&
           analysis->code->dialect->returns_byte(analysis->code, first, flag ? 1 : FLAGS_BYTES_MAX);
}

void gate_find(struct analysis *analysis)
{
    const uint64_t *entries = analysis->entries;
    uint64_t primop =
        entries[ROUTINE_TRACE_EVENT] ? entries[ROUTINE_TRACE_EVENT] : entries[ROUTINE_TRACE_MARKER];
    struct ghc_facts *ghc = analysis->result;

    if (!primop)
        return;

    uint64_t flag = find_flag(analysis, primop);
    const struct binary_segment *segment = binary_segment_at(analysis->binary, flag);

    if (flag && segment && segment->writable &&
        (!analysis->flags_size || flag - entries[ROUTINE_FLAGS] < analysis->flags_size))
        ghc->events_flag_address = flag;
    ghc->events_gated = analysis->version->gates_events;
    ghc->has_trace_events = uses_trace_events(analysis, ghc->events_flag_address);
}
