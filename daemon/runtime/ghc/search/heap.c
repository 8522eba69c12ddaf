/* Where the runtime keeps the figures of its heap, and its lists of threads. */
#include "lib/ghc_heap.h"
#include "runtime/ghc/search/steps.h"

#define MODE_BEFORE_BELL 25 /* in RtsFlags, from useNonmoving to ringBell */

/* A shared runtime reaches its own variables through its table of addresses. */
static struct ghc_global global_at(struct value address)
{
    if (address.root != ROOT_ZERO || address.loads > 1 || address.offsets[0] <= 0)
        return (struct ghc_global){0};
    return (struct ghc_global){address.offsets[0], address.loads ? address.offsets[1] : 0,
                               address.loads};
}

/* The variable that a value was loaded from, before anything was added to it. */
static struct ghc_global source_of(struct value value)
{
    if (!value.loads || value.load_size != 8)
        return (struct ghc_global){0};
    value.loads--;
    return global_at(value);
}

static struct value bell_address(const struct analysis *analysis)
{
    SCOPED_FLOW flow = flow_function(analysis->code, analysis->entries[ROUTINE_GC_START]);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->effect.loads && step->effect.size == 1)
            return step->effect.address;
    }
    return value_unknown(0);
}

/* The probe is no later than the first emulated instruction, and reads two arguments there. */
static bool keeps_arguments(const struct flow *flow)
{
    for (const struct flow_step *step = flow->steps; step < flow->steps + flow->count; step++) {
        if (!step_keeps(step, C_ARG3) || !step_keeps(step, C_ARG6))
            return false;
        if (step->instruction.emulated)
            return true;
    }
    return false;
}

/* stat_endGC(cap, gct, live, copied, slop, gen, ...) records `gen`, and asks if it is the oldest.
 */
static struct ghc_global find_mode(const struct analysis *analysis, const struct flow *end)
{
    struct value mode = value_plus(bell_address(analysis), -MODE_BEFORE_BELL);
    struct value generations = value_plus(mode, offsetof(struct ghc_gc_mode, generations));
    bool records = false, asks = false;

    for (const struct flow_step *step = end->steps; step < end->steps + end->count; step++) {
        const struct effect *effect = &step->effect;

        if (effect->size != 4)
            continue;
        records |= effect->stores && effect->address.root == ROOT_ZERO &&
                   effect->stored.inputs == 1 << C_ARG6;
        asks |= effect->loads && value_equal(effect->address, generations);
    }
    return records && asks && keeps_arguments(end) ? global_at(mode) : (struct ghc_global){0};
}

static bool is_used_by_collector(const struct analysis *analysis, uint64_t address)
{
    const struct function *function = NULL, *caller;

    while ((function = code_next_user(analysis->code, function, address))) {
        caller = NULL;
        while (
            (caller = code_next_user(analysis->code, caller, analysis->entries[ROUTINE_GC_END]))) {
            if (caller == function)
                return true;
        }
    }
    return false;
}

/* stat_endGC turns two counts of megablocks into bytes. GarbageCollect has no use for the peak. */
static struct ghc_global find_megablocks(const struct analysis *analysis, const struct flow *end)
{
    struct ghc_global found = {0};

    for (const struct flow_step *step = end->steps; step < end->steps + end->count; step++) {
        const struct instruction *shift = &step->instruction;
        struct ghc_global count;

        if (shift->operation != OP_SHIFT_LEFT || shift->operands[0].type != OPERAND_IS_REGISTER ||
            shift->operands[0].size != 8 || shift->operands[1].type != OPERAND_IS_NUMBER ||
            shift->operands[1].number != __builtin_ctzl(GHC_MEGABLOCK) || !shift->registers_read)
            continue;
        count = source_of(step->before.registers[__builtin_ctz(shift->registers_read)]);
        if (!count.address || !is_used_by_collector(analysis, count.address))
            continue;
        if (found.address && found.address != count.address)
            return (struct ghc_global){0};
        found = count;
    }
    return found;
}

/* createThread ends with g0->threads = tso. */
static struct ghc_global find_youngest(const struct analysis *analysis)
{
    SCOPED_FLOW flow = flow_function(analysis->code, analysis->create_thread);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        const struct value *address = &step->effect.address;

        if (step->effect.stores && step->effect.stored.root >= ROOT_RESULT &&
            address->root == ROOT_ZERO &&
            address->offsets[address->loads] == offsetof(struct ghc_generation, threads))
            return source_of(*address);
    }
    return (struct ghc_global){0};
}

void heap_find(struct analysis *analysis)
{
    struct ghc_facts *ghc = analysis->result;

    if (!analysis->entries[ROUTINE_GC_END])
        return;

    SCOPED_FLOW end = flow_function(analysis->code, analysis->entries[ROUTINE_GC_END]);

    ghc->gc_mode = find_mode(analysis, &end);
    ghc->megablocks = find_megablocks(analysis, &end);
    ghc->youngest = find_youngest(analysis);
}
