/* Where allocateMightFail makes a large object, in x86-64 code. */
#include "runtime/ghc/x86_64/large.h"

#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/x86_64/instruction.h"

#define STEPS_MAX 128

/* Its number in OPERAND_SAVED, or -1. */
static int saved_number(unsigned name)
{
    static const uint8_t saved[SAVED_REGISTERS] = {GHC_R1,   GHC_SP, GHC_HP,
                                                   GHC_BASE, GHC_R2, X86_R15};

    for (int i = 0; i < SAVED_REGISTERS; i++) {
        if (saved[i] == name)
            return i;
    }
    return -1;
}

/*
 * From the check of the size, the code runs straight to `cap->total_allocated += n`. Its first call
 * is the site, since that comes before the storage manager's lock.
 */
static bool follow_large(const struct analysis *analysis, uint64_t address, struct large_site *site)
{
    struct instruction step;
    unsigned written = 0;

    site->address = 0;
    for (int i = 0; i < STEPS_MAX && code_decode(analysis->code, address, &step); i++) {
        unsigned capability = step.operands[0].base, words = step.operands[1].base;

        if (step.operation == OP_JUMP || step.operation == OP_STOP)
            break;
        if (step.operation == OP_CALL && !site->address) {
            if (!step.emulated)
                break;
            site->address = address;
            written = 0;
        }
        site->total = step.operands[0].number - GHC_CAPABILITY_TABLE;
        if (step.operation == OP_ADD && instruction_stores_word(&step) &&
            site->total > analysis->result->layout.reg_ret) {
            site->operand = OPERAND_OF_SAVED(saved_number(capability), saved_number(words));
            return site->address && site->total <= UINT16_MAX && saved_number(capability) >= 0 &&
                   saved_number(words) >= 0 && !(written & (1U << capability | 1U << words));
        }
        if (step.operation != OP_CALL)
            written |= step.registers_written;
        address = instruction_end(&step);
    }
    return false;
}

size_t large_find_x86_64(const struct analysis *analysis, struct large_site *sites)
{
    /* The most words that an object can have, which a movabs loads. */
    static const uint8_t most[] = {0x00, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0x1f};
    const struct code *code = analysis->code;
    size_t count = 0;

    for (uint64_t at = code->start; (at = code_search(code, at, most, sizeof(most))); at++) {
        if (!code_function_at(code, at))
            continue;
        if (count == LARGE_SITES_MAX || !follow_large(analysis, at + sizeof(most), &sites[count]))
            return 0;
        count++;
    }
    return count;
}
