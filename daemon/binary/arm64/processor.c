#include <string.h>
#include <sys/param.h>

#include <perfd/sites.h>

#include "binary/processor.h"

#define NOP 0xd503201f

static uint64_t relative(uint64_t address, uint32_t word, unsigned first_bit, unsigned bits)
{
    uint64_t field = word >> first_bit & ((1U << bits) - 1), sign = 1ULL << (bits - 1);

    return address + ((field ^ sign) - sign) * 4;
}

/* The lowest bit of `code` negates, except in the two codes for "always". */
static uint32_t taken_when(unsigned code)
{
    uint32_t taken = 0;

    for (unsigned flags = 0; flags < 32; flags++) {
        bool carry = flags & CALL_FLAG_CARRY, zero = flags & CALL_FLAG_ZERO;
        bool sign = flags & CALL_FLAG_SIGN, overflow = flags & CALL_FLAG_OVERFLOW;
        const bool holds[] = {zero,
                              carry,
                              sign,
                              overflow,
                              carry && !zero,
                              sign == overflow,
                              sign == overflow && !zero};

        taken |= (uint32_t)(code >= 14 || holds[code >> 1] != (code & 1)) << flags;
    }
    return taken;
}

/* Returns false if it is none. The kernel simulates them, but for those that check a signature. */
static bool decode_branch(struct step *step, uint32_t word)
{
    unsigned source = word >> 5 & 31;

    step->probeable = true;
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        step->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        step->target = relative(step->address, word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000) { /* b.cond, bc.cond */
        step->flow = FLOW_BRANCH;
        step->target = relative(step->address, word, 5, 19);
        step->taken = taken_when(word & 15);
        step->probeable = !(word & 16);
    } else if ((word & 0x7c000000) == 0x34000000) { /* cbz, cbnz, tbz, tbnz */
        step->flow = FLOW_BRANCH;
        step->target = relative(step->address, word, 5, word & 1 << 25 ? 14 : 19);
        step->taken = 0;
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
        unsigned operation = word >> 21 & 7;

        step->flow = operation == 1 ? FLOW_CALL : operation == 2 ? FLOW_RETURN : FLOW_INDIRECT;
        step->jump_register = source;
        step->probeable = (word & 0xff9ffc1f) == 0xd61f0000;
        step->strange = operation > 2;
    } else {
        step->probeable = false;
        return false;
    }
    step->emulated = true;
    step->probeable &= step->flow != FLOW_CALL;
    return true;
}

static bool decode(struct step *step, uint64_t address, const uint8_t *bytes, size_t size)
{
    uint32_t word;

    if (size < sizeof(word) || address % sizeof(word))
        return false;
    memcpy(&word, bytes, sizeof(word));
    *step = (struct step){.address = address,
                          .length = sizeof(word),
                          .taken = CALL_ALWAYS,
                          .jump_register = STEP_NO_REGISTER};
    if (decode_branch(step, word))
        return true;
    if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) { /* udf, brk */
        step->flow = FLOW_TRAP;
        step->padding = word == 0;
    } else if ((word & 0xfffff01f) == 0xd503201f) { /* hints: nop, bti, paciasp */
        step->passable = true;
        step->padding = word == NOP;
    } else if ((word & 0x3b000000) == 0x18000000) { /* a load of a literal */
        step->operand = relative(address, word, 5, 19);
        step->uses_memory = true;
    } else {
        bool computes = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;
        bool vector = (word & 0x0e000000) == 0x0e000000;

        step->uses_memory = (word & 0x0a000000) == 0x08000000;
        /* Plain loads and stores of one or two registers: a trap would undo an exclusive one. */
        step->probeable = computes || vector || (word & 0x2a000000) == 0x28000000;
        step->emulated = (word & 0x1f000000) == 0x10000000; /* adr, adrp */
        step->writes = computes || step->uses_memory ? 1U << (word & 31) : 0;
        step->sums = (word & 0xff000000) == 0x8b000000;
    }
    return true;
}

static size_t traced_bytes(const uint8_t *file, const uint8_t *live, size_t size)
{
    uint32_t word = 0;

    (void)file;
    memcpy(&word, live, MIN(size, sizeof(word)));
    return (word & 0xffe0001f) == 0xd4200000 ? sizeof(word) : 0; /* brk */
}

const struct processor processor_arm64 = {
    .machine = EM_AARCH64,
    .decode = decode,
    .no_op = {4, {0x1f, 0x20, 0x03, 0xd5}},
    .breakpoint = {4, {0xa0, 0x00, 0x20, 0xd4}},
    .marker = {4, {0x1f, 0x20, 0x03, 0xd5}},
    .marker_operand = "8@x0",
    .emulates_returns = true,
    .traced_bytes = traced_bytes,
};
