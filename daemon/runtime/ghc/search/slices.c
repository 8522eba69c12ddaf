/* StgRun and StgReturn, between which Haskell code runs. Both are written in assembly. */
#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/sweep.h"

#define BLOCK_BYTES_MAX 160

/* Gives the address after StgRun, if this code enters its first argument with BaseReg set. */
static uint64_t enters_haskell(const struct code *code, uint64_t entry, struct value *stack)
{
    SCOPED_FLOW flow = flow_block(code, entry, BLOCK_BYTES_MAX);

    if (!flow.count)
        return 0;

    const struct flow_step *last = &flow.steps[flow.count - 1];

    *stack = last->before.registers[C_SP];
    if (last->instruction.operation != OP_JUMP ||
        !value_equal(last->effect.destination, flow_argument(0)) ||
        !value_equal(last->before.registers[GHC_BASE], flow_argument(1)))
        return 0;
    return instruction_end(&last->instruction);
}

/* Whether this code returns R1 to C, freeing just the stack that StgRun took. */
static bool leaves_haskell(const struct code *code, uint64_t entry, struct value run_stack)
{
    SCOPED_FLOW flow = flow_block(code, entry, BLOCK_BYTES_MAX);
    int32_t taken, freed;

    if (!flow.count)
        return false;

    const struct flow_step *last = &flow.steps[flow.count - 1];

    return last->instruction.operation == OP_STOP &&
           value_equal(last->before.registers[code->dialect->result], value_entry(GHC_R1)) &&
           value_offset_from(run_stack, value_entry(C_SP), &taken) &&
           value_offset_from(last->before.registers[C_SP], value_entry(C_SP), &freed) &&
           (int64_t)taken + freed == 0;
}

const char *slices_locate(const struct dialect *dialect, struct analysis *analysis)
{
    uint64_t address;
    size_t count = sweep_search(analysis->binary, SWEEP_CODE, dialect->in_run.bytes,
                                dialect->in_run.size, &address);

    if (count > 1 && !analysis->entries[ROUTINE_RUN])
        return "the file holds more than one GHC runtime, or code that looks like one";
    if (!analysis->entries[ROUTINE_RUN])
        analysis->entries[ROUTINE_RUN] = address;
    return analysis->entries[ROUTINE_RUN] ? NULL : "StgRun was not found in this GHC runtime";
}

/* The scheduler calls StgRun(stg_returnToStackTop, registers). */
static uint64_t find_resume(const struct analysis *analysis)
{
    uint64_t run = analysis->entries[ROUTINE_RUN];
    const struct function *function = NULL;

    while ((function = code_next_user(analysis->code, function, run))) {
        SCOPED_FLOW flow = flow_function(analysis->code, function->start);

        for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
            if (step->instruction.operation == OP_CALL && step->instruction.target == run)
                return value_as_address(step_argument(step, 0));
        }
    }
    return 0;
}

const char *slices_prove(struct analysis *analysis)
{
    uint64_t *entries = analysis->entries;
    const struct function *run = code_function_at(analysis->code, entries[ROUTINE_RUN]);
    struct value stack;
    uint64_t after;

    if (run && analysis->code->dialect->run_has_prologue)
        entries[ROUTINE_RUN] = run->start;
    after = enters_haskell(analysis->code, entries[ROUTINE_RUN], &stack);
    if (!entries[ROUTINE_RETURN])
        entries[ROUTINE_RETURN] = after;
    if (!after || !leaves_haskell(analysis->code, entries[ROUTINE_RETURN], stack))
        return "StgRun and StgReturn in this GHC runtime do not work as in the supported versions";
    if (!entries[ROUTINE_RESUME])
        entries[ROUTINE_RESUME] = find_resume(analysis);
    if (!entries[ROUTINE_RESUME])
        return "the scheduler was not found in this GHC runtime: install its debug symbols";
    return NULL;
}
