/*
 * The sites of a profile of allocation: where allocateMightFail makes a large object, and where
 * stg_gc_noregs leaves for the scheduler. Both add to the capability's total_allocated, and each
 * must agree with the other on where that is.
 */
#include "runtime/ghc/search/steps.h"

#define STEPS_MAX 128
#define WORD_BYTES 8

static bool stores_in_table(const struct instruction *instruction, int64_t offset)
{
    const struct operand *into = &instruction->operands[0];

    return instruction_stores_word(instruction) && into->base == GHC_BASE && into->number == offset;
}

/* The first jump after the store of rRet, on the path from `address` that takes no branch. */
static uint64_t follow_exit(const struct analysis *analysis, uint64_t address)
{
    struct instruction step;
    bool has_reason = false;

    for (int i = 0; i < STEPS_MAX && code_decode(analysis->code, address, &step); i++) {
        if (step.operation == OP_JUMP && has_reason)
            return step.emulated ? address : 0;
        has_reason |= stores_in_table(&step, analysis->result->layout.reg_ret);
        address = step.operation == OP_JUMP ? step.target : instruction_end(&step);
    }
    return 0;
}

/* `address` gives back the heap that was asked for. The first branch then is for HpLim == 0. */
static uint64_t follow_refill(const struct analysis *analysis, uint64_t address, int64_t total)
{
    struct instruction step;
    uint64_t preempted = 0;

    for (int i = 0; i < STEPS_MAX && code_decode(analysis->code, address, &step); i++) {
        if (step.operation == OP_JUMP || step.operation == OP_STOP)
            break;
        if (step.operation == OP_BRANCH && !preempted)
            preempted = step.target;
        if (preempted && stores_in_table(&step, total))
            return follow_exit(analysis, preempted);
        address = instruction_end(&step);
    }
    return 0;
}

static uint64_t find_exit(const struct analysis *analysis, int64_t total)
{
    const struct code *code = analysis->code;
    int32_t asked = analysis->result->layout.reg_ret - WORD_BYTES; /* rHpAlloc */
    uint64_t found = 0;

    for (uint64_t at = 0; (at = code_find(code, at + 1, HINT_LOWERS_HP, asked));) {
        uint64_t exit = follow_refill(analysis, at, total);

        if (exit && found)
            return 0;
        found = exit ?: found;
    }
    return found;
}

static void add_site(const struct analysis *analysis, struct findings *findings, uint64_t address,
                     unsigned operand)
{
    findings_add_site(
        findings, analysis->binary, address,
        (struct site){.kind = SITE_GHC_ALLOCATION, .operand = operand, .allocates = true});
}

void allocation_add_sites(struct analysis *analysis, struct findings *findings)
{
    struct large_site large[LARGE_SITES_MAX];
    size_t count = analysis->code->dialect->find_large(analysis, large);
    uint64_t exit = count ? find_exit(analysis, large[0].total) : 0;

    for (size_t i = 0; i < count; i++) {
        if (large[i].total != large[0].total)
            return;
    }
    if (!exit)
        return;
    analysis->result->layout.reg_total_allocated = large[0].total;
    add_site(analysis, findings, exit, OPERAND_R1);
    for (size_t i = 0; i < count; i++)
        add_site(analysis, findings, large[i].address, large[i].operand);
}
