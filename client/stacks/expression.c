#include "stacks/expression.h"

#include <dwarf.h>
#include <string.h>

#include "stacks/machine.h"

#define DEPTH_MAX 16

enum rule_result expression_read(const struct stack_copy *stack, uint64_t address, uint64_t *value)
{
    if (address < stack->address)
        return RULE_FAILED;
    if (stack->size < sizeof(*value) || address - stack->address > stack->size - sizeof(*value))
        return RULE_BEYOND_COPY;
    memcpy(value, stack->bytes + (address - stack->address), sizeof(*value));
    return RULE_DONE;
}

static bool read_register(const struct registers *registers, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    /* Both machines give the instruction pointer the number after the last register. */
    if (number == MACHINE_REGISTERS)
        *value = registers->ip + offset;
    else if (number < MACHINE_REGISTERS && registers->known >> number & 1)
        *value = registers->values[number] + offset;
    else
        return false;
    return true;
}

/* For the operations that take nothing from the stack. */
static bool produce(const struct operation *operation, const struct expression_input *input,
                    uint64_t *value)
{
    switch (operation->code) {
    case DW_OP_call_frame_cfa:
        *value = input->cfa;
        return true;
    case DW_OP_lit0 ... DW_OP_lit31:
        *value = operation->code - DW_OP_lit0;
        return true;
    case DW_OP_const1u ... DW_OP_consts:
        *value = operation->first;
        return true;
    case DW_OP_breg0 ... DW_OP_breg31:
        return read_register(input->registers, operation->code - DW_OP_breg0, operation->first,
                             value);
    case DW_OP_bregx:
        return read_register(input->registers, operation->first, operation->second, value);
    case DW_OP_regx:
        return read_register(input->registers, operation->first, 0, value);
    default:
        return false;
    }
}

static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
    int64_t a = (int64_t)*left, b = (int64_t)right;

    switch (code) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_xor:
        *left ^= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < 64 ? *left >> right : 0;
        return true;
    case DW_OP_eq ... DW_OP_ne:
        *left = (bool[]){a == b, a >= b, (a > b), a <= b, a < b, a != b}[code - DW_OP_eq];
        return true;
    default:
        return false;
    }
}

enum rule_result expression_evaluate(const struct operation *operations, size_t count,
                                     const struct expression_input *input, uint64_t *value)
{
    uint64_t values[DEPTH_MAX];
    size_t depth = 0;

    for (const struct operation *next = operations; next < operations + count; next++) {
        if (depth == DEPTH_MAX)
            return RULE_FAILED;
        if (produce(next, input, &values[depth])) {
            depth++;
            continue;
        }
        if (!depth)
            return RULE_FAILED;

        uint64_t *top = &values[depth - 1];

        if (next->code == DW_OP_plus_uconst) {
            *top += next->first;
        } else if (next->code == DW_OP_deref) {
            enum rule_result result = expression_read(input->stack, *top, top);

            if (result != RULE_DONE)
                return result;
        } else if (next->code == DW_OP_dup) {
            values[depth++] = *top;
        } else if (next->code == DW_OP_drop || (depth > 1 && combine(next->code, top - 1, *top))) {
            depth--;
        } else {
            return RULE_FAILED;
        }
    }
    if (!depth)
        return RULE_FAILED;
    *value = values[depth - 1];
    return RULE_DONE;
}
