/*
 * The sites of a profile of allocation: where allocateMightFail makes a large object, and where
 * stg_gc_noregs leaves for the scheduler. Both add to the capability's total_allocated, and each
 * must agree with the other on where that is.
 */
#include "runtime/ghc/x86_64/steps.h"

#define STEPS_MAX 128
#define LARGE_SITES_MAX 8 /* the compiler may copy the function into its callers */
#define WORD_BYTES 8

struct large_site {
    uint64_t call;
    unsigned operand;
    int64_t total; /* its offset from BaseReg */
};

/* Its number in OPERAND_SAVED, or -1. */
static int saved_number(unsigned name)
{
    static const uint8_t saved[SAVED_REGISTERS] = {X86_RBX, X86_RBP, X86_R12,
                                                   X86_R13, X86_R14, X86_R15};

    for (int i = 0; i < SAVED_REGISTERS; i++) {
        if (saved[i] == name)
            return i;
    }
    return -1;
}

static bool stores_word(const struct instruction *instruction)
{
    const struct operand *into = &instruction->operands[0];

    return into->type == OPERAND_IS_MEMORY && into->written && !into->indexed &&
           into->size == WORD_BYTES && instruction->operands[1].type == OPERAND_IS_REGISTER;
}

static bool stores_in_table(const struct instruction *instruction, int64_t offset)
{
    return stores_word(instruction) && instruction->operands[0].base == GHC_BASE &&
           instruction->operands[0].number == offset;
}

/*
 * From the check of the size, the code runs straight to `cap->total_allocated += n`. Its first call
 * is the site, since that comes before the storage manager's lock.
 */
static bool follow_large(const struct analysis *analysis, uint64_t address, struct large_site *site)
{
    struct instruction step;
    unsigned written = 0;

    site->call = 0;
    for (int i = 0; i < STEPS_MAX && code_decode(analysis->code, address, &step); i++) {
        unsigned capability = step.operands[0].base, words = step.operands[1].base;

        if (step.operation == OP_JUMP || step.operation == OP_STOP)
            break;
        if (step.operation == OP_CALL && !site->call) {
            if (!step.emulated)
                break;
            site->call = address;
            written = 0;
        }
        site->total = step.operands[0].number - GHC_CAPABILITY_TABLE;
        if (step.operation == OP_ADD && stores_word(&step) &&
            site->total > analysis->result->layout.reg_ret) {
            site->operand = OPERAND_OF_SAVED(saved_number(capability), saved_number(words));
            return site->call && site->total <= UINT16_MAX && saved_number(capability) >= 0 &&
                   saved_number(words) >= 0 && !(written & (1U << capability | 1U << words));
        }
        if (step.operation != OP_CALL)
            written |= step.registers_written;
        address = instruction_end(&step);
    }
    return false;
}

/* Returns how many there are, or 0 unless all are understood. */
static size_t find_large(const struct analysis *analysis, struct large_site *sites)
{
    /* The most words that an object can have, which a movabs loads. */
    static const uint8_t most[] = {0x00, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0x1f};
    const struct code *code = analysis->code;
    size_t count = 0;

    for (uint64_t at = code->start; (at = code_search(code, at, most, sizeof(most))); at++) {
        if (!code_function_at(code, at))
            continue;
        if (count == LARGE_SITES_MAX || !follow_large(analysis, at + sizeof(most), &sites[count]) ||
            sites[count].total != sites[0].total)
            return 0;
        count++;
    }
    return count;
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
    unsigned asked = analysis->result->layout.reg_ret - WORD_BYTES;
    /* sub rHpAlloc(%r13), %r12 */
    const uint8_t undo[] = {0x4d, 0x2b, 0xa5, asked & 0xff, asked >> 8, 0, 0};
    uint64_t found = 0;

    for (uint64_t at = code->start; (at = code_search(code, at, undo, sizeof(undo))); at++) {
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
    size_t count = find_large(analysis, large);
    uint64_t exit = count ? find_exit(analysis, large[0].total) : 0;

    if (!exit)
        return;
    analysis->result->layout.reg_total_allocated = large[0].total;
    add_site(analysis, findings, exit, OPERAND_R1);
    for (size_t i = 0; i < count; i++)
        add_site(analysis, findings, large[i].call, large[i].operand);
}
