/* One x86-64 instruction, reduced to what the search for sites needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INSTRUCTION_BYTES_MAX 15

/* In the order of their encoding. */
enum x86_register {
    X86_RAX,
    X86_RCX,
    X86_RDX,
    X86_RBX,
    X86_RSP,
    X86_RBP,
    X86_RSI,
    X86_RDI,
    X86_R8,
    X86_R9,
    X86_R10,
    X86_R11,
    X86_R12,
    X86_R13,
    X86_R14,
    X86_R15,
    X86_REGISTER_COUNT,
    X86_NO_REGISTER = X86_REGISTER_COUNT,
};

enum operation {
    OP_OTHER,
    OP_NOP,
    OP_MOVE, /* with or without extension */
    OP_EXCHANGE,
    OP_LOAD_ADDRESS,
    OP_ADD,
    OP_SUBTRACT,
    OP_XOR,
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
    uint8_t base; /* the register; for memory, X86_NO_REGISTER if `number` is the address */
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
    bool emulated; /* by every kernel's uprobes; all else is single-stepped */
    uint16_t registers_read, registers_written; /* a bit for each */
    struct operand operands[2];
};

bool instruction_decode(struct instruction *instruction, uint64_t address, const uint8_t *bytes,
                        size_t size);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}
