/* StgRun and StgReturn, between which Haskell code runs. Both are written in assembly. */
#include "runtime/ghc/sweep.h"
#include "runtime/ghc/x86_64/steps.h"

#define BLOCK_BYTES_MAX 128

/* sub $0x30, %rsp; mov %rsp, %rax; sub $N, %rsp */
static const uint8_t run_start[] = {0x48, 0x83, 0xec, 0x30, 0x48, 0x89, 0xe0, 0x48, 0x81, 0xec};

/* Gives the address after StgRun, if this code enters its first argument with BaseReg set. */
static uint64_t enters_haskell(const struct code *code, uint64_t entry, struct value *stack)
{
    SCOPED_FLOW flow = flow_block(code, entry, BLOCK_BYTES_MAX);

    if (!flow.count)
        return 0;

    const struct flow_step *last = &flow.steps[flow.count - 1];

    *stack = last->before.registers[X86_RSP];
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
           value_equal(last->before.registers[X86_RAX], value_entry(GHC_R1)) &&
           value_offset_from(run_stack, value_entry(X86_RSP), &taken) &&
           value_offset_from(last->before.registers[X86_RSP], value_entry(X86_RSP), &freed) &&
           (int64_t)taken + freed == 0;
}

const char *slices_locate(const struct binary *binary, struct analysis *analysis)
{
    uint64_t address;
    size_t count = sweep_search(binary, SWEEP_CODE, run_start, sizeof(run_start), &address);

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
    struct value stack;
    uint64_t after = enters_haskell(analysis->code, entries[ROUTINE_RUN], &stack);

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

static int saved_register_with(const struct flow_step *step, struct value wanted, uint8_t bytes)
{
    static const enum x86_register saved[SAVED_REGISTERS] = {X86_RBX, X86_RBP, X86_R12,
                                                             X86_R13, X86_R14, X86_R15};

    for (int i = 0; i < SAVED_REGISTERS; i++) {
        struct value held = step->before.registers[saved[i]];

        if (value_equal(held, wanted) && held.load_size >= bytes)
            return i;
    }
    return -1;
}

uint64_t slices_after_call(const struct analysis *analysis, uint64_t call, unsigned *operand)
{
    const struct ghc_layout *layout = &analysis->result->layout;
    struct value table = value_entry(X86_RAX);
    struct instruction instruction;

    if (!code_decode(analysis->code, call, &instruction) || instruction.operation != OP_CALL)
        return 0;

    SCOPED_FLOW flow = flow_block(analysis->code, instruction_end(&instruction), BLOCK_BYTES_MAX);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        int tso = saved_register_with(step, value_field(table, layout->reg_current_tso), 8);
        int reason = saved_register_with(step, value_field(table, layout->reg_ret), 4);

        if (step->instruction.emulated && tso >= 0 && reason >= 0) {
            *operand = OPERAND_OF_SAVED(tso, reason);
            return step->instruction.address;
        }
        if (step_calls(step))
            break;
    }
    return 0;
}
