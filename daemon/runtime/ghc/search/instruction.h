/* One instruction of any processor, reduced to what the search for sites needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INSTRUCTION_BYTES_MAX 15

/*
 * Registers go by their use in GHC's code and in C. The numbers are x86-64's, and other processors'
 * decoders translate theirs.
 */
enum register_name {
    C_ARG4 = 1,
    C_ARG3,
    GHC_R1,
    C_SP,
    GHC_SP,
    C_ARG2,
    C_ARG1,
    C_ARG5,
    C_ARG6,
    GHC_HP = 12,
    GHC_BASE,
    GHC_R2,
    REGISTER_COUNT = 32,
    NO_REGISTER = REGISTER_COUNT,
};

/* A call keeps these: GHC's registers, the stack pointer, number 15, and the numbers from 27. */
#define CALLEE_SAVED 0xf800f038U

enum operation {
    OP_OTHER,
    OP_NOP,
    OP_MOVE, /* with or without extension */
    OP_EXCHANGE,
    OP_LOAD_ADDRESS,
    OP_ADD,
    OP_SUBTRACT,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_PUSH,
    OP_POP,
    OP_CALL,
    OP_JUMP,
    OP_BRANCH, /* a conditional jump */
    OP_STOP,   /* a return or a trap */
};

struct operand {
    enum {
        OPERAND_IS_OTHER,
        OPERAND_IS_REGISTER,
        OPERAND_IS_NUMBER,
        OPERAND_IS_MEMORY,
    } type;
    uint8_t base; /* the register; for memory, NO_REGISTER if `number` is the address */
    uint8_t size; /* in bytes */
    bool indexed; /* memory whose address involves more than `base` and `number` */
    bool read, written;
    int64_t number;
};

struct instruction {
    uint64_t address;
    uint64_t target; /* of a direct call, jump or branch; else 0 */
    enum operation operation;
    uint8_t length;
    bool emulated;   /* by every kernel's uprobes; all else is single-stepped */
    uint8_t result;  /* the register in which a call returns its value */
    int16_t advance; /* what it adds to the base of its memory operand, after the access */
    uint32_t registers_read, registers_written; /* a bit for each */
    struct operand operands[2];                 /* the destination is first */
};

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}

/* Whether it writes a whole register to memory, at a known distance from another register. */
static inline bool instruction_stores_word(const struct instruction *instruction)
{
    const struct operand *into = &instruction->operands[0];

    return into->type == OPERAND_IS_MEMORY && into->written && !into->indexed &&
           into->size == sizeof(uint64_t) && instruction->operands[1].type == OPERAND_IS_REGISTER;
}
