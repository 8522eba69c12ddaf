#include "runtime/ghc/search/machine.h"

#define BIT(name) (1U << (name))

void machine_start(struct machine *machine)
{
    *machine = (struct machine){0};
    for (int i = 0; i < REGISTER_COUNT; i++)
        machine->registers[i] = value_entry(i);
    for (int i = 0; i < MACHINE_SLOTS; i++)
        machine->slots[i].value = value_unknown(0);
}

static uint32_t inputs_of(const struct machine *machine, uint32_t registers)
{
    uint32_t inputs = 0;

    for (; registers; registers &= registers - 1)
        inputs |= machine->registers[__builtin_ctz(registers)].inputs;
    return inputs;
}

static size_t slot_index(int32_t offset)
{
    return (uint32_t)offset / sizeof(uint64_t) % MACHINE_SLOTS;
}

static struct value load(const struct machine *machine, struct value address, uint8_t size)
{
    int32_t offset;

    if (!value_offset_from(address, value_entry(C_SP), &offset))
        return value_load(address, size);
    if (machine->slots[slot_index(offset)].offset != offset)
        return value_unknown(0);
    return machine->slots[slot_index(offset)].value;
}

static void store(struct machine *machine, struct value address, uint8_t size, struct value value)
{
    int32_t offset;

    if (!value_offset_from(address, value_entry(C_SP), &offset))
        return;
    for (uint32_t further = sizeof(uint64_t); further < size; further += sizeof(uint64_t))
        machine->slots[slot_index((int32_t)(offset + further))].value = value_unknown(0);
    machine->slots[slot_index(offset)].offset = offset;
    machine->slots[slot_index(offset)].value = value;
}

/* Part of a register still holds a number or a narrow load, but no longer a pointer. */
static struct value narrow(struct value value, uint8_t size)
{
    bool fits = value.loads ? value.load_size <= 4 : value.root == ROOT_ZERO;

    return size >= sizeof(uint64_t) || fits ? value : value_unknown(value.inputs);
}

static struct value address_of(const struct machine *machine, const struct instruction *instruction,
                               const struct operand *operand)
{
    if (operand->indexed)
        return value_unknown(inputs_of(machine, instruction->registers_read));
    if (operand->base == NO_REGISTER)
        return value_number(operand->number);
    return value_plus(machine->registers[operand->base], operand->number);
}

static struct value evaluate(const struct machine *machine, const struct operand *operand,
                             const struct effect *effect)
{
    switch (operand->type) {
    case OPERAND_IS_REGISTER:
        return narrow(machine->registers[operand->base], operand->size);
    case OPERAND_IS_NUMBER:
        return value_number(operand->number);
    case OPERAND_IS_MEMORY:
        return narrow(load(machine, effect->address, operand->size), operand->size);
    default:
        return value_unknown(0);
    }
}

static void assign(struct machine *machine, const struct operand *operand, struct value value,
                   struct effect *effect)
{
    if (operand->type == OPERAND_IS_REGISTER && operand->written) {
        machine->registers[operand->base] = narrow(value, operand->size);
    } else if (operand->type == OPERAND_IS_MEMORY && operand->written) {
        effect->stored = value;
        store(machine, effect->address, operand->size, value);
    }
}

/* The new value of the first operand. */
static struct value compute(const struct instruction *instruction, struct value first,
                            struct value second, struct value unknown, struct value address)
{
    const struct operand *operands = instruction->operands;
    bool by_number = operands[1].type == OPERAND_IS_NUMBER;

    switch (instruction->operation) {
    case OP_MOVE:
    case OP_EXCHANGE:
        return second;
    case OP_LOAD_ADDRESS:
        return address;
    case OP_ADD:
        return by_number ? value_plus(first, operands[1].number) : unknown;
    case OP_SUBTRACT:
        return by_number ? value_plus(first, -operands[1].number) : unknown;
    case OP_XOR:
        return operands[0].type == OPERAND_IS_REGISTER && operands[1].type == OPERAND_IS_REGISTER &&
                       operands[0].base == operands[1].base
                   ? value_number(0)
                   : unknown;
    default:
        return unknown;
    }
}

void machine_run(struct machine *machine, const struct instruction *instruction,
                 int32_t result_root, struct effect *effect)
{
    const struct operand *operands = instruction->operands;
    enum operation operation = instruction->operation;
    struct value stack = machine->registers[C_SP];
    unsigned advanced = NO_REGISTER;

    *effect = (struct effect){value_unknown(0), value_unknown(0), value_unknown(0), 0, 0, 0};
    for (size_t i = 0; i < 2; i++) {
        if (operands[i].type != OPERAND_IS_MEMORY)
            continue;
        effect->address = address_of(machine, instruction, &operands[i]);
        effect->size = operands[i].size;
        effect->loads = operands[i].read;
        effect->stores = operands[i].written;
        if (instruction->advance)
            advanced = operands[i].base;
    }

    struct value first = evaluate(machine, &operands[0], effect);
    struct value second = evaluate(machine, &operands[1], effect);
    struct value unknown = value_unknown(inputs_of(machine, instruction->registers_read));
    uint32_t changed = instruction->registers_written | (operation == OP_CALL ? ~CALLEE_SAVED : 0);

    if (advanced != NO_REGISTER)
        machine->registers[advanced] =
            value_plus(machine->registers[advanced], instruction->advance);
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        if (changed & BIT(i) && i != advanced)
            machine->registers[i] = unknown;
    }
    if (operation == OP_CALL || operation == OP_JUMP || operation == OP_BRANCH)
        effect->destination = first;
    if (operation == OP_CALL) {
        machine->registers[C_SP] = stack;
        machine->registers[instruction->result] = (struct value){.root = result_root};
    } else if (operation == OP_PUSH) {
        machine->registers[C_SP] = value_plus(stack, -8);
        store(machine, machine->registers[C_SP], sizeof(uint64_t), first);
    } else if (operation == OP_POP) {
        machine->registers[C_SP] = value_plus(stack, 8);
        assign(machine, &operands[0], load(machine, stack, sizeof(uint64_t)), effect);
    } else {
        assign(machine, &operands[0], compute(instruction, first, second, unknown, effect->address),
               effect);
        assign(machine, &operands[1], operation == OP_EXCHANGE ? first : unknown, effect);
    }
}

static bool merge_value(struct value *value, struct value other)
{
    uint32_t inputs = value->inputs | other.inputs;

    if (value_equal(*value, other) || (value->root == ROOT_UNKNOWN && value->inputs == inputs))
        return false;
    *value = value_unknown(inputs);
    return true;
}

bool machine_merge(struct machine *machine, const struct machine *other)
{
    bool changed = false;

    for (int i = 0; i < REGISTER_COUNT; i++)
        changed |= merge_value(&machine->registers[i], other->registers[i]);
    for (int i = 0; i < MACHINE_SLOTS; i++) {
        bool same_place = machine->slots[i].offset == other->slots[i].offset;

        changed |= merge_value(&machine->slots[i].value,
                               same_place ? other->slots[i].value : value_unknown(0));
    }
    return changed;
}
