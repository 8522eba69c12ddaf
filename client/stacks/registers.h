/* What unwinding works on: a copy of a stack, and the registers of one of its frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* By DWARF's numbers, which on x86-64 end at 15 and on arm64 at 31. */
#define UNWIND_REGISTERS 32

struct stack_copy {
    uint64_t ip;
    uint64_t registers[UNWIND_REGISTERS];
    uint64_t address; /* of the first byte */
    const uint8_t *bytes;
    size_t size;
};

struct registers {
    uint64_t ip;
    uint64_t values[UNWIND_REGISTERS];
    uint64_t known; /* a bit for each */
    bool sp_is_low; /* the stack pointer is only known to be no lower than its value here */
};

enum rule_result {
    RULE_DONE,
    RULE_OUTERMOST,
    RULE_BEYOND_COPY,
    RULE_FAILED,
};
