/* The primops for markers, labels and the allocation counter. They are Cmm, with no unwind data. */
#include "runtime/ghc/search/steps.h"

#define PRIMOP_BYTES_MAX 96
#define LEAD_BYTES_MAX 32 /* from a primop's entry to the instruction that we search for */
#define TRACER_BYTES_MAX 512

/* From the runtime's rts/EventLogFormat.h. */
#define EVENT_USER_MSG 19
#define EVENT_USER_MARKER 58
#define EVENT_USER_BINARY_MSG 181

/* What a search of the runtime found for one primop. */
struct sighting {
    uint64_t entry;
    bool in_doubt; /* there are several */
};

struct sightings {
    struct sighting of[ROUTINE_COUNT];
    uint64_t get_counter;
    bool strangers[2]; /* wrappers of functions that are not understood, by takes_r2 */
    bool method_works; /* on this compiler's code: it recognised some primop that calls C */
};

typedef void entry_try(struct analysis *analysis, uint64_t entry, struct sightings *sightings);

static void sight(struct sighting *sighting, uint64_t entry)
{
    sighting->in_doubt |= sighting->entry && sighting->entry != entry;
    sighting->entry = entry;
}

/* A primop without branches, from its entry to its return to the top frame. Else empty. */
static struct flow simple_primop(const struct analysis *analysis, uint64_t entry)
{
    struct flow flow = flow_block(analysis->code, entry, PRIMOP_BYTES_MAX);

    if (!flow.count)
        return flow;

    const struct flow_step *last = &flow.steps[flow.count - 1];
    bool sound = last->instruction.operation == OP_JUMP && step_keeps(last, C_SP) &&
                 value_equal(last->effect.destination, value_field(value_entry(GHC_SP), 0));

    for (size_t i = 0; i < flow.count; i++)
        sound &= flow.steps[i].instruction.operation != OP_NOP;
    if (!sound)
        flow_clear(&flow);
    return flow;
}

static const struct flow_step *only_call(const struct flow *flow)
{
    const struct flow_step *call = NULL;

    for (size_t i = 0; i < flow->count; i++) {
        if (flow->steps[i].instruction.operation != OP_CALL)
            continue;
        if (call)
            return NULL;
        call = &flow->steps[i];
    }
    return call;
}

/* If so, the code is the tail of some longer primop. */
static bool does_more_than_call(const struct flow *flow)
{
    for (size_t i = 0; i < flow->count; i++) {
        const struct effect *effect = &flow->steps[i].effect;

        if (effect->stores && effect->address.root != C_SP)
            return true;
    }
    return flow->steps[flow->count - 1].before.registers[GHC_R1].root >= ROOT_RESULT;
}

bool primops_wrapper(const struct analysis *analysis, uint64_t entry, struct wrapper *wrapper)
{
    SCOPED_FLOW flow = simple_primop(analysis, entry);
    const struct flow_step *call = only_call(&flow);
    int32_t offset;

    /* The register table lies inside the capability. */
    if (!call || does_more_than_call(&flow) ||
        !value_offset_from(step_argument(call, 0), value_entry(GHC_BASE), &offset) || offset >= 0 ||
        !value_equal(step_argument(call, 1), value_entry(GHC_R1)))
        return false;
    if (!step_keeps(call, C_ARG3) && !value_equal(step_argument(call, 2), value_entry(GHC_R2)))
        return false;
    *wrapper = (struct wrapper){
        .call = call->instruction.address,
        .callee = value_as_address(call->effect.destination),
        .takes_r2 = value_equal(step_argument(call, 2), value_entry(GHC_R2)),
        .call_is_site = call->instruction.emulated && step_keeps(call, GHC_BASE) &&
                        step_keeps(call, GHC_HP) && step_keeps(call, GHC_R2),
    };
    return true;
}

/* Whether the function hands its text to the eventlog, as an event of this type. */
static bool posts_event(const struct analysis *analysis, uint64_t entry, int type)
{
    const struct function *function = code_function_at(analysis->code, entry);

    if (!function || function->end - function->start > TRACER_BYTES_MAX)
        return false;

    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step_calls(step) && value_equal(step_argument(step, 1), value_number(type)) &&
            value_equal(step_argument(step, 2), flow_argument(1)))
            return true;
    }
    return false;
}

static void try_wrapper(struct analysis *analysis, uint64_t entry, struct sightings *sightings)
{
    struct sighting *of = sightings->of;
    struct wrapper wrapper;

    if (!primops_wrapper(analysis, entry, &wrapper))
        return;
    if (!wrapper.takes_r2 && posts_event(analysis, wrapper.callee, EVENT_USER_MSG)) {
        sight(&of[ROUTINE_TRACE_EVENT], entry);
    } else if (!wrapper.takes_r2 && posts_event(analysis, wrapper.callee, EVENT_USER_MARKER)) {
        sight(&of[ROUTINE_TRACE_MARKER], entry);
    } else if (wrapper.takes_r2 && labels_recognise(analysis, wrapper.callee)) {
        sight(&of[ROUTINE_LABEL], entry);
    } else if (!posts_event(analysis, wrapper.callee, EVENT_USER_BINARY_MSG)) {
        sightings->strangers[wrapper.takes_r2] = true;
        return;
    }
    sightings->method_works = true;
}

/* Both primops work out Hp - CurrentNursery->start. One stores R1 plus that, the other loads. */
static void try_counter(struct analysis *analysis, uint64_t entry, struct sightings *sightings)
{
    const struct ghc_layout *layout = &analysis->result->layout;
    struct value nursery = value_field(value_entry(GHC_BASE), layout->reg_current_nursery);
    struct value tso = value_field(value_entry(GHC_BASE), layout->reg_current_tso);
    SCOPED_FLOW flow = simple_primop(analysis, entry);
    const uint32_t operands = 1U << GHC_R1 | 1U << GHC_HP;
    const struct effect *counter = NULL;
    bool reads_start = false;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->instruction.operation == OP_CALL)
            return;
        reads_start |= step->effect.loads && value_equal(step->effect.address, nursery);
        if (value_equal(step->effect.address, value_plus(tso, layout->tso_alloc_limit)))
            counter = &step->effect;
    }
    if (!reads_start || !counter)
        return;
    if (counter->stores && (counter->stored.inputs & operands) == operands)
        sight(&sightings->of[ROUTINE_SET_COUNTER], entry);
    else if (!counter->stores && !sightings->get_counter)
        sightings->get_counter = entry;
}

/* Tries the aligned addresses shortly before each instruction of that kind. */
static void try_entries(struct analysis *analysis, enum hint hint, int32_t number,
                        entry_try *attempt, struct sightings *sightings)
{
    for (uint64_t at = 0; (at = code_find(analysis->code, at + 1, hint, number));) {
        uint64_t last = at - at % GHC_PROCEDURE_ALIGNMENT;

        for (uint64_t entry = last - LEAD_BYTES_MAX; entry <= last;
             entry += GHC_PROCEDURE_ALIGNMENT)
            attempt(analysis, entry, sightings);
    }
}

/* Where the procedure after this simple one starts, or 0. */
static uint64_t next_procedure(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = simple_primop(analysis, entry);
    uint64_t next = flow.count ? instruction_end(&flow.steps[flow.count - 1].instruction) : 0;
    struct instruction padding;

    while (next % GHC_PROCEDURE_ALIGNMENT) {
        if (!code_decode(analysis->code, next, &padding) || padding.operation != OP_NOP)
            return 0;
        next = instruction_end(&padding);
    }
    return next;
}

/* Without the eventlog, a primop is a bare return. */
static bool is_stub(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = simple_primop(analysis, entry);

    return flow.count == 1 && next_procedure(analysis, entry) == entry + GHC_PROCEDURE_ALIGNMENT;
}

/* Stubs are all alike, so only their place tells: traceEvent#, traceBinaryEvent#, traceMarker#. */
static void find_trace_stubs(const struct analysis *analysis, struct sightings *sightings)
{
    uint64_t first = sightings->get_counter - 3 * GHC_PROCEDURE_ALIGNMENT;

    if (!sightings->get_counter || is_stub(analysis, first - GHC_PROCEDURE_ALIGNMENT))
        return;
    for (size_t i = 0; i < 3; i++) {
        if (!is_stub(analysis, first + i * GHC_PROCEDURE_ALIGNMENT))
            return;
    }
    sight(&sightings->of[ROUTINE_TRACE_EVENT], first);
    sight(&sightings->of[ROUTINE_TRACE_MARKER], first + 2 * GHC_PROCEDURE_ALIGNMENT);
    sightings->method_works = true;
}

/* Up to 9.0 labelThread# keeps nothing. isCurrentThreadBound# and threadStatus# follow it. */
static void try_idle_label(struct analysis *analysis, uint64_t entry, struct sightings *sightings)
{
    const struct ghc_layout *layout = &analysis->result->layout;
    SCOPED_FLOW is_bound = simple_primop(analysis, entry);
    const struct flow_step *call = only_call(&is_bound);
    struct wrapper wrapper;

    if (!call || !value_equal(step_argument(call, 0),
                              value_field(value_entry(GHC_BASE), layout->reg_current_tso)))
        return;

    SCOPED_FLOW status = flow_block(analysis->code, next_procedure(analysis, entry), 64);
    struct value what_next = value_plus(value_entry(GHC_R1), analysis->tso_stack + 8);

    if (!status.count || !value_equal(status.steps[0].effect.address, what_next))
        return;
    for (uint64_t label = entry - 48; label < entry; label += GHC_PROCEDURE_ALIGNMENT) {
        if (next_procedure(analysis, label) == entry &&
            (is_stub(analysis, label) ||
             (primops_wrapper(analysis, label, &wrapper) && wrapper.takes_r2)))
            sight(&sightings->of[ROUTINE_LABEL], label);
    }
}

static void search(struct analysis *analysis, struct sightings *sightings)
{
    const struct ghc_layout *layout = &analysis->result->layout;
    int32_t nursery = layout->reg_current_nursery, tso = layout->reg_current_tso;

    try_entries(analysis, HINT_CAPABILITY, 0, try_wrapper, sightings);
    try_entries(analysis, HINT_USES_FIELD, nursery, try_counter, sightings);
    if (analysis->version->drops_primops)
        return;
    if (!sightings->of[ROUTINE_TRACE_EVENT].entry)
        find_trace_stubs(analysis, sightings);
    if (!sightings->of[ROUTINE_LABEL].entry)
        try_entries(analysis, HINT_USES_FIELD, tso, try_idle_label, sightings);
}

/* A linker that folds identical code gives all stubs one address, and hits cannot be told apart. */
static void drop_folded(struct analysis *analysis)
{
    uint64_t *entries = analysis->entries;
    uint64_t event = entries[ROUTINE_TRACE_EVENT], marker = entries[ROUTINE_TRACE_MARKER];
    uint64_t label = entries[ROUTINE_LABEL];

    if ((event && (event == marker || event == label)) || (marker && marker == label))
        entries[ROUTINE_TRACE_EVENT] = entries[ROUTINE_TRACE_MARKER] = entries[ROUTINE_LABEL] = 0;
}

void primops_find(struct analysis *analysis)
{
    struct sightings sightings = {0};
    struct wrapper wrapper;
    bool searched = false;

    for (enum routine i = ROUTINE_TRACE_EVENT; i <= ROUTINE_SET_COUNTER; i++) {
        if (analysis->entries[i])
            continue;
        if (analysis->has_all_symbols) {
            analysis->absent[i] = true;
            continue;
        }
        if (!searched)
            search(analysis, &sightings);
        searched = true;

        const struct sighting *sighting = &sightings.of[i];
        bool strangers = i != ROUTINE_SET_COUNTER && sightings.strangers[i == ROUTINE_LABEL];

        analysis->entries[i] = sighting->in_doubt ? 0 : sighting->entry;
        /* Where the linker drops none of them, a stub could be anywhere. */
        analysis->absent[i] = !sighting->entry && sightings.method_works && !strangers &&
                              analysis->version->drops_primops;
    }
    drop_folded(analysis);
    if (analysis->entries[ROUTINE_LABEL] &&
        primops_wrapper(analysis, analysis->entries[ROUTINE_LABEL], &wrapper))
        labels_recognise(analysis, wrapper.callee);
    if (!labels_are_understood(analysis))
        analysis->entries[ROUTINE_LABEL] = 0;
}
