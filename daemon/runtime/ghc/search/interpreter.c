/*
 * The scheduler runs a thread's bytecode, as under GHCi, through interpretBCO and not StgRun. That
 * is a slice too. The function takes a capability and returns one, whose rRet is read next.
 */
#include "runtime/ghc/search/steps.h"

#define BLOCK_BYTES_MAX 128
#define STEPS_TO_REASON_MAX 6

static bool is_followed_by_reason(const struct analysis *analysis, const struct instruction *call)
{
    SCOPED_FLOW flow = flow_block(analysis->code, instruction_end(call), BLOCK_BYTES_MAX);

    for (size_t i = 0; i < flow.count && i < STEPS_TO_REASON_MAX && !step_calls(&flow.steps[i]);
         i++) {
        const struct operand *source = &flow.steps[i].instruction.operands[1];

        if (source->type == OPERAND_IS_MEMORY && source->base == call->result && !source->indexed &&
            source->number == GHC_CAPABILITY_TABLE + analysis->result->layout.reg_ret)
            return true;
    }
    return false;
}

/* The one such call in a function that calls StgRun too, or 0. */
static uint64_t find_call(const struct analysis *analysis, const struct function *function,
                          uint64_t *run_call)
{
    struct instruction instruction;
    uint64_t found = 0;
    size_t count = 0;

    *run_call = 0;
    for (uint64_t at = function->start;
         at < function->end && code_decode(analysis->code, at, &instruction);
         at = instruction_end(&instruction)) {
        if (instruction.operation != OP_CALL || !instruction.target)
            continue;
        if (instruction.target == analysis->entries[ROUTINE_RUN]) {
            *run_call = at;
        } else if (is_followed_by_reason(analysis, &instruction)) {
            found = at;
            count++;
        }
    }
    return *run_call && count == 1 ? found : 0;
}

/* Whether control goes straight from `from` to the site that follows the call of StgRun. */
static bool joins(const struct analysis *analysis, uint64_t from, uint64_t run_call, uint64_t site)
{
    SCOPED_FLOW flow = flow_block(analysis->code, from, BLOCK_BYTES_MAX);
    const struct instruction *last = flow.count ? &flow.steps[flow.count - 1].instruction : NULL;

    return last && (flow_step_at(&flow, site) || (last->operation == OP_JUMP &&
                                                  last->target > run_call && last->target <= site));
}

bool interpreter_find(const struct analysis *analysis, uint64_t return_site, uint64_t *entry,
                      uint64_t *exit)
{
    const struct function *function = NULL;
    struct instruction call;
    uint64_t run_call;

    while ((function = code_next_user(analysis->code, function, analysis->entries[ROUTINE_RUN]))) {
        *entry = find_call(analysis, function, &run_call);
        if (!*entry || !code_decode(analysis->code, *entry, &call))
            continue;
        *exit = instruction_end(&call);
        if (return_site && joins(analysis, *exit, run_call, return_site))
            *exit = 0;
        return true;
    }
    return false;
}
