/* Where allocateMightFail makes a large object, in arm64 code. */
#include "runtime/ghc/arm64/large.h"

#include "runtime/ghc/arm64/decoder.h"
#include "runtime/ghc/search/steps.h"

/* A mov of the most words that an object can have, into any register. */
#define LOADS_MOST_WORDS (0xb277cfe0 >> 5)

/* Its number in OPERAND_SAVED, or -1. */
static int register_with(const struct flow_step *step, struct value wanted)
{
    static const uint8_t names[SAVED_REGISTERS] = {GHC_BASE, GHC_SP, GHC_HP,
                                                   C_ARG2,   C_ARG3, C_ARG4};

    for (int i = 0; i < SAVED_REGISTERS; i++) {
        if (value_equal(step->before.registers[names[i]], wanted))
            return i;
    }
    return -1;
}

/*
 * From the check of the size, the code runs straight to `cap->total_allocated += n`. The site leads
 * without a branch to the first call on that way, which takes the storage manager's lock.
 */
static bool follow(const struct analysis *analysis, const struct function *function,
                   uint64_t address, struct large_site *site)
{
    SCOPED_FLOW flow = flow_function(analysis->code, function->start);
    const struct flow_step *step = flow_step_at(&flow, address);
    bool has_called = false;
    int32_t offset;

    site->address = 0;
    for (; step && step < flow.steps + flow.count; step++) {
        enum operation operation = step->instruction.operation;
        int capability = register_with(step, flow_argument(0));
        int words = register_with(step, flow_argument(1));

        if (operation == OP_JUMP || operation == OP_STOP)
            break;
        if (!has_called && (step->is_target || operation == OP_BRANCH))
            site->address = 0;
        if (!has_called && step->instruction.emulated && operation != OP_BRANCH &&
            capability >= 0 && words >= 0)
            *site = (struct large_site){step->instruction.address,
                                        OPERAND_OF_SAVED(capability, words), 0};
        has_called |= operation == OP_CALL;
        if (step->effect.stores && step->effect.stored.inputs & 1U << C_ARG2 &&
            value_offset_from(step->effect.address, flow_argument(0), &offset)) {
            site->total = (int64_t)offset - GHC_CAPABILITY_TABLE;
            return has_called && site->address && site->total <= UINT16_MAX &&
                   site->total > analysis->result->layout.reg_ret;
        }
    }
    return false;
}

size_t large_find_arm64(const struct analysis *analysis, struct large_site *sites)
{
    const struct code *code = analysis->code;
    size_t count = 0;
    uint32_t word;

    for (const struct function *function = code->functions;
         function && function < code->functions + code->function_count; function++) {
        for (uint64_t at = function->start; at < function->end; at += ARM64_BYTES) {
            if (code_read(code, at, &word, sizeof(word)) != sizeof(word) ||
                word >> 5 != LOADS_MOST_WORDS)
                continue;
            if (count == LARGE_SITES_MAX || !follow(analysis, function, at, &sites[count++]))
                return 0;
        }
    }
    return count;
}
