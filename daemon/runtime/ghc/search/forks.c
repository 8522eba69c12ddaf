/*
 * fork# and forkOn#. Each checks for heap, has a thread made, gives it the current thread's masking
 * flags and passes it to the scheduler. That last call is the site.
 */
#include "runtime/ghc/search/steps.h"

#define FORK_BYTES_MAX 512
#define HEAP_CHECK_BYTES_MAX 32
#define LEAD_BYTES_MAX 64 /* from the entry to the check; forkOn# has a return frame between */
#define BLOCK_LINK 16     /* in a block's descriptor */

static bool loads(const struct flow *flow, struct value address)
{
    for (size_t i = 0; i < flow->count; i++) {
        if (flow->steps[i].effect.loads && value_equal(flow->steps[i].effect.address, address))
            return true;
    }
    return false;
}

static bool copies_flags(const struct flow *flow, struct value parent, struct value child)
{
    int32_t offset;

    for (const struct flow_step *step = flow->steps; step < flow->steps + flow->count; step++) {
        if (step->effect.stores && step->effect.size == sizeof(uint32_t) &&
            value_offset_from(step->effect.address, child, &offset) &&
            loads(flow, value_plus(parent, offset)))
            return true;
    }
    return false;
}

/* The next call after `step`, which may be null, that takes the capability. */
static const struct flow_step *next_call(const struct flow *flow, const struct flow_step *step)
{
    struct value capability = value_plus(value_entry(GHC_BASE), -GHC_CAPABILITY_TABLE);

    for (step = step ? step + 1 : flow->steps; step < flow->steps + flow->count; step++) {
        if (step->instruction.operation == OP_CALL &&
            value_equal(step_argument(step, 0), capability))
            return step;
    }
    return NULL;
}

/* Only the true entry leads straight to the check, at most copying its arguments on the way. */
static bool leads_to_check(const struct flow *flow, uint64_t check)
{
    for (const struct flow_step *step = flow->steps; step < flow->steps + flow->count; step++) {
        const struct instruction *instruction = &step->instruction;

        if (instruction->address == check || instruction->target == check)
            return true;
        if (instruction->operation != OP_MOVE || step->effect.size)
            break;
    }
    return false;
}

/* fork# has the action in R1. forkOn# has it in R2, and passes R1, the capability's number, on. */
static void try_fork(struct analysis *analysis, uint64_t entry, uint64_t check, bool *in_doubt)
{
    SCOPED_FLOW flow = flow_procedure(analysis->code, entry, FORK_BYTES_MAX);
    const struct flow_step *create = next_call(&flow, NULL);
    const struct flow_step *schedule = create ? next_call(&flow, create) : NULL;

    if (!schedule || !leads_to_check(&flow, check))
        return;

    struct value child = {.root = ROOT_RESULT + (int32_t)(create - flow.steps)};
    struct value parent =
        value_field(value_entry(GHC_BASE), analysis->result->layout.reg_current_tso);
    bool is_on = value_equal(step_argument(schedule, 1), value_entry(GHC_R1));
    uint64_t *site = &analysis->entries[is_on ? ROUTINE_FORK_ON : ROUTINE_FORK];

    if (!value_equal(step_argument(create, 2), value_entry(is_on ? GHC_R2 : GHC_R1)) ||
        !value_equal(step_argument(schedule, is_on ? 2 : 1), child) ||
        !copies_flags(&flow, parent, child))
        return;
    *in_doubt |= *site && *site != schedule->instruction.address;
    *site = schedule->instruction.address;
}

void forks_find(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    int32_t displacement = analysis->result->layout.reg_current_nursery;
    struct value link = value_plus(value_field(value_entry(GHC_BASE), displacement), BLOCK_LINK);
    bool in_doubt = false;

    for (enum routine i = ROUTINE_FORK; i <= ROUTINE_FORK_ON; i++) {
        analysis->absent[i] = analysis->has_all_symbols && !analysis->entries[i];
        analysis->entries[i] = 0;
    }
    for (uint64_t check = 0; (check = code_find(code, check + 1, HINT_USES_FIELD, displacement));) {
        SCOPED_FLOW flow = flow_block(code, check, HEAP_CHECK_BYTES_MAX);

        if (!loads(&flow, link))
            continue;
        for (uint64_t entry = check - check % GHC_PROCEDURE_ALIGNMENT;
             check - entry <= LEAD_BYTES_MAX; entry -= GHC_PROCEDURE_ALIGNMENT)
            try_fork(analysis, entry, check, &in_doubt);
    }
    if (in_doubt)
        analysis->entries[ROUTINE_FORK] = analysis->entries[ROUTINE_FORK_ON] = 0;
}
