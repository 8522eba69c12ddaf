/* Evaluates the DWARF expressions of call frame information. */
#pragma once

#include "stacks/rule.h"

struct operation {
    uint8_t code;
    uint64_t first, second;
};

struct expression_input {
    const struct stack_copy *stack;
    const struct registers *registers;
    uint64_t cfa;
};

enum rule_result expression_read(const struct stack_copy *stack, uint64_t address, uint64_t *value);

/* Branches are not followed: compilers put none into call frame information. */
enum rule_result expression_evaluate(const struct operation *operations, size_t count,
                                     const struct expression_input *input, uint64_t *value);
