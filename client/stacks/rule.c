#include "stacks/rule.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "stacks/machine.h"

#define OPERATIONS_MAX 255
#define DEPTH_MAX 16 /* of an expression's stack */

struct operation {
    uint8_t code;
    uint64_t first, second;
};

struct expression_input {
    const struct stack_copy *stack;
    const struct registers *registers;
    uint64_t cfa;
};

/* A run of the rule's operations. An empty one leaves a register as it is. */
struct recipe {
    uint8_t first, count;
    bool is_value; /* and not the address of the value */
};

struct rule {
    bool is_signal, is_outermost;
    uint8_t return_column;
    uint8_t operation_count;
    struct recipe cfa, columns[MACHINE_REGISTERS + 1];
    struct operation operations[];
};

static enum rule_result expression_read(const struct stack_copy *stack, uint64_t address,
                                        uint64_t *value)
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

/* Branches are not followed: compilers put none into call frame information. */
static enum rule_result expression_evaluate(const struct operation *operations, size_t count,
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

static bool add_recipe(struct rule *rule, struct recipe *recipe, const Dwarf_Op *from, size_t count)
{
    if (count && from[count - 1].atom == DW_OP_stack_value) {
        recipe->is_value = true;
        count--;
    }
    if (count > (size_t)(OPERATIONS_MAX - rule->operation_count))
        return false;
    recipe->is_value |= count == 1 && from[0].atom == DW_OP_regx;
    recipe->first = rule->operation_count;
    recipe->count = count;
    for (size_t i = 0; i < count; i++)
        rule->operations[rule->operation_count++] =
            (struct operation){from[i].atom, from[i].number, from[i].number2};
    return true;
}

static bool read_row(struct rule *rule, Dwarf_Frame *row)
{
    int return_column = dwarf_frame_info(row, NULL, NULL, &rule->is_signal);
    Dwarf_Op room[3], *operations;
    size_t count;

    if (return_column < 0 || return_column > MACHINE_REGISTERS ||
        dwarf_frame_cfa(row, &operations, &count) != 0 || !count ||
        !add_recipe(rule, &rule->cfa, operations, count))
        return false;
    rule->return_column = return_column;
    for (int column = 0; column <= MACHINE_REGISTERS; column++) {
        if (dwarf_frame_register(row, column, room, &operations, &count) != 0 ||
            !add_recipe(rule, &rule->columns[column], operations, count))
            return false;
        /* Only here does "undefined" count: libdw also says it of an untouched rbx. */
        if (column == return_column)
            rule->is_outermost = !count && operations;
    }
    return true;
}

static struct rule *new_rule(void)
{
    return memory_zeroed(1, sizeof(struct rule) + OPERATIONS_MAX * sizeof(struct operation));
}

static struct rule *shrunk(struct rule *rule)
{
    size_t bytes = sizeof(*rule) + rule->operation_count * sizeof(struct operation);
    struct rule *copy = memcpy(memory_allocate(bytes), rule, bytes);

    free(rule);
    return copy;
}

struct rule *rule_from_cfi(Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Frame *row;

    if (!cfi || dwarf_cfi_addrframe(cfi, address, &row) != 0)
        return NULL;

    struct rule *rule = new_rule();

    /* A row that cannot be read still shows that the code has one. Applying it fails. */
    if (!read_row(rule, row))
        *rule = (struct rule){0};
    free(row);
    return shrunk(rule);
}

struct rule *rule_for_leaf(uint64_t pushed_bytes)
{
    struct rule *rule = new_rule();
    Dwarf_Op cfa = {.atom = DW_OP_bregx, .number = MACHINE_SP, .number2 = pushed_bytes};

#ifdef MACHINE_LINK
    rule->return_column = MACHINE_LINK;
#else
    rule->return_column = MACHINE_REGISTERS;
    add_recipe(rule, &rule->columns[rule->return_column], &cfa, 1);
    cfa.number2 += sizeof(uint64_t);
#endif
    add_recipe(rule, &rule->cfa, &cfa, 1);
    return shrunk(rule);
}

bool rule_is_signal(const struct rule *rule)
{
    return rule->is_signal;
}

static enum rule_result recover(const struct rule *rule, int column,
                                const struct expression_input *input, uint64_t *value)
{
    const struct recipe *recipe = &rule->columns[column];
    const struct registers *now = input->registers;

    if (recipe->count) {
        enum rule_result result =
            expression_evaluate(rule->operations + recipe->first, recipe->count, input, value);

        if (result != RULE_DONE || recipe->is_value)
            return result;
        /* GCC leaves a register's rule in force after the epilogue has popped it. */
        if (column == rule->return_column || *value >= input->stack->address)
            return expression_read(input->stack, *value, value);
    }
    if (column == MACHINE_REGISTERS || !(now->known >> column & 1))
        return RULE_FAILED;
    *value = column == MACHINE_SP ? input->cfa : now->values[column];
    return RULE_DONE;
}

/* The frame pointer points at the slot where the rule has saved it, which fixes the frame. */
static bool correct_sp(const struct rule *rule, const struct stack_copy *stack,
                       struct registers *registers)
{
    struct expression_input input = {.stack = stack, .registers = registers};
    const struct recipe *fp = &rule->columns[MACHINE_FP];
    uint64_t slot;

    if (fp->is_value ||
        expression_evaluate(rule->operations + rule->cfa.first, rule->cfa.count, &input,
                            &input.cfa) != RULE_DONE ||
        expression_evaluate(rule->operations + fp->first, fp->count, &input, &slot) != RULE_DONE)
        return false;
    registers->values[MACHINE_SP] += registers->values[MACHINE_FP] - slot;
    return true;
}

enum rule_result rule_apply(const struct rule *rule, const struct stack_copy *stack,
                            struct registers *registers)
{
    struct expression_input input = {.stack = stack, .registers = registers};
    struct registers caller = {0};

    if (rule->is_outermost)
        return RULE_OUTERMOST;
    if (registers->sp_is_low && !correct_sp(rule, stack, registers))
        return RULE_FAILED;

    enum rule_result result = expression_evaluate(rule->operations + rule->cfa.first,
                                                  rule->cfa.count, &input, &input.cfa);

    if (result == RULE_DONE)
        result = recover(rule, rule->return_column, &input, &caller.ip);
    if (result != RULE_DONE)
        return result;
    for (int i = 0; i < MACHINE_REGISTERS; i++)
        if (recover(rule, i, &input, &caller.values[i]) == RULE_DONE)
            caller.known |= 1ULL << i;
#ifdef MACHINE_LINK
    /* The caller's own return address was lost in its call. */
    if (!rule->is_signal)
        caller.known &= ~(1ULL << MACHINE_LINK);
#endif
    *registers = caller;
    return RULE_DONE;
}

enum rule_result rule_follow_frame_pointer(const struct stack_copy *stack,
                                           struct registers *registers)
{
    /* A frame pointer that leads further than this is taken for some other value. */
    const uint64_t frame_bytes_max = 1 << 20;
    uint64_t fp = registers->values[MACHINE_FP], sp = registers->values[MACHINE_SP];
    struct registers caller = {.known = 1ULL << MACHINE_FP | 1ULL << MACHINE_SP};

    if (!(registers->known >> MACHINE_FP & 1) || fp % 8 || fp < sp || fp - sp > frame_bytes_max)
        return RULE_FAILED;

    enum rule_result result = expression_read(stack, fp, &caller.values[MACHINE_FP]);

    if (result == RULE_DONE)
        result = expression_read(stack, fp + 8, &caller.ip);
    caller.values[MACHINE_SP] = fp + 16;
#ifdef MACHINE_LINK
    /* The saved pair can lie anywhere in its frame. */
    caller.sp_is_low = true;
#endif
    if (result == RULE_DONE)
        *registers = caller;
    return result;
}

enum rule_result rule_leave_signal(const struct stack_copy *stack, struct registers *registers)
{
    uint64_t frame = registers->values[MACHINE_SP];
    struct registers caller = {.known = (1ULL << MACHINE_REGISTERS) - 1};
    enum rule_result result = registers->sp_is_low
                                  ? RULE_FAILED
                                  : expression_read(stack, frame + MACHINE_SIGNAL_IP, &caller.ip);

    for (int i = 0; result == RULE_DONE && i < MACHINE_REGISTERS; i++)
        result = expression_read(stack, frame + machine_signal_offset(i), &caller.values[i]);
    if (result == RULE_DONE)
        *registers = caller;
    return result;
}
