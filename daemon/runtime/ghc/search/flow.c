#include "runtime/ghc/search/flow.h"

#include <stdlib.h>

#include "lib/memory.h"

static const enum register_name argument_registers[] = {C_ARG1, C_ARG2, C_ARG3,
                                                        C_ARG4, C_ARG5, C_ARG6};

struct builder {
    const struct code *code;
    uint64_t entry;
    size_t size;
    struct flow flow;
    size_t capacity;
    uint16_t *owners; /* for each byte, 1 + the index of its instruction, or 0 */
    bool failed;
};

static struct builder start_building(const struct code *code, uint64_t entry, size_t size)
{
    return (struct builder){.code = code,
                            .entry = entry,
                            .size = size,
                            .owners = memory_zeroed(size + INSTRUCTION_BYTES_MAX, 2)};
}

static bool is_inside(const struct builder *builder, uint64_t address)
{
    return address - builder->entry < builder->size;
}

static struct flow_step *find_step(const struct builder *builder, uint64_t address)
{
    if (!is_inside(builder, address) || !builder->owners[address - builder->entry])
        return NULL;
    return &builder->flow.steps[builder->owners[address - builder->entry] - 1];
}

/* Makes sure of a step at `address`, which must overlap no other. Earlier steps may move. */
static void add_step(struct builder *builder, uint64_t address)
{
    struct flow *flow = &builder->flow;
    const struct flow_step *known = find_step(builder, address);
    struct instruction instruction;

    if (known || !is_inside(builder, address)) {
        builder->failed |= known && known->instruction.address != address;
        return;
    }
    if (flow->count == FLOW_STEPS_MAX || !code_decode(builder->code, address, &instruction)) {
        builder->failed = true;
        return;
    }
    if (flow->count == builder->capacity) {
        builder->capacity = builder->capacity ? 2 * builder->capacity : 16;
        flow->steps = memory_resize(flow->steps, builder->capacity, sizeof(*flow->steps));
    }
    flow->steps[flow->count++] = (struct flow_step){.instruction = instruction};
    for (size_t i = 0; i < instruction.length; i++) {
        builder->failed |= builder->owners[address - builder->entry + i] != 0;
        builder->owners[address - builder->entry + i] = flow->count;
    }
}

static bool falls_through(const struct instruction *instruction)
{
    return instruction->operation != OP_JUMP && instruction->operation != OP_STOP;
}

static uint64_t jump_target(const struct instruction *instruction)
{
    return instruction->operation == OP_CALL ? 0 : instruction->target;
}

static bool pass_on(struct flow_step *next, const struct machine *machine)
{
    if (!next)
        return false;
    if (next->reached)
        return machine_merge(&next->before, machine);
    next->before = *machine;
    next->reached = true;
    return true;
}

/* The cases of a switch: code that nothing falls into and no direct jump names. */
static bool pass_to_cases(const struct builder *builder, const struct machine *machine)
{
    bool changed = false, after_gap = false;

    for (size_t i = 0; i < builder->flow.count; i++) {
        struct flow_step *step = &builder->flow.steps[i];

        if (after_gap && step->instruction.operation == OP_NOP)
            continue;
        if (after_gap && !step->is_target)
            changed |= pass_on(step, machine);
        after_gap = !falls_through(&step->instruction);
    }
    return changed;
}

/* A load from the global offset table only makes an address. */
static void follow_slot(const struct code *code, struct flow_step *step, struct machine *after)
{
    const struct operand *into = &step->instruction.operands[0];
    uint64_t target = code_slot(code, value_as_address(step->effect.address));

    if (target && step->effect.loads && step->effect.size == sizeof(target) &&
        step->instruction.operation == OP_MOVE && into->type == OPERAND_IS_REGISTER) {
        after->registers[into->base] = value_number((int64_t)target);
        step->effect.loads = false;
    }
}

static bool run_round(const struct builder *builder, bool has_switches)
{
    bool changed = false;

    for (size_t i = 0; i < builder->flow.count; i++) {
        struct flow_step *step = &builder->flow.steps[i];
        const struct instruction *instruction = &step->instruction;

        if (!step->reached)
            continue;

        struct machine machine = step->before;

        machine_run(&machine, instruction, ROOT_RESULT + (int32_t)i, &step->effect);
        follow_slot(builder->code, step, &machine);
        if (falls_through(instruction))
            changed |= pass_on(find_step(builder, instruction_end(instruction)), &machine);
        if (jump_target(instruction))
            changed |= pass_on(find_step(builder, instruction->target), &machine);
        else if (has_switches && instruction->operation == OP_JUMP &&
                 code_spend(builder->code, builder->flow.count / 16))
            changed |= pass_to_cases(builder, &machine);
    }
    return changed;
}

static struct flow finish(struct builder *builder, bool has_switches)
{
    struct flow *flow = &builder->flow;

    for (size_t i = 0; i < flow->count; i++) {
        struct flow_step *step = &flow->steps[i];
        struct flow_step *target = find_step(builder, jump_target(&step->instruction));

        if (target) {
            target->is_target = true;
            builder->failed |= target->instruction.address != step->instruction.target;
        }
        step->effect.address = step->effect.stored = step->effect.destination = value_unknown(0);
        for (size_t j = 0; j < REGISTER_COUNT; j++)
            step->before.registers[j] = value_unknown(0);
    }
    if (flow->count && !builder->failed) {
        machine_start(&flow->steps[0].before);
        flow->steps[0].reached = true;
        while (!builder->failed && run_round(builder, has_switches))
            builder->failed = !code_spend(builder->code, flow->count);
    }
    if (builder->failed || !flow->count)
        flow_clear(flow);
    free(builder->owners);
    return *flow;
}

struct flow flow_block(const struct code *code, uint64_t entry, size_t size)
{
    struct builder builder = start_building(code, entry, size);

    add_step(&builder, entry);
    for (size_t i = 0; i < builder.flow.count && !builder.failed; i++) {
        const struct instruction *last = &builder.flow.steps[i].instruction;

        if (!falls_through(last) || last->operation == OP_BRANCH)
            return finish(&builder, false);
        add_step(&builder, instruction_end(last));
    }
    builder.failed = true;
    return finish(&builder, false);
}

/* Padding after a call shows that the call does not return. */
static bool never_returns(const struct code *code, const struct instruction *instruction)
{
    struct instruction next;

    return instruction->operation == OP_CALL &&
           (!code_decode(code, instruction_end(instruction), &next) || next.operation == OP_NOP);
}

struct flow flow_procedure(const struct code *code, uint64_t entry, size_t size)
{
    struct builder builder = start_building(code, entry, size);

    add_step(&builder, entry);
    for (size_t i = 0; i < builder.flow.count && !builder.failed; i++) {
        struct instruction instruction = builder.flow.steps[i].instruction;

        if (falls_through(&instruction) && !never_returns(code, &instruction))
            add_step(&builder, instruction_end(&instruction));
        add_step(&builder, jump_target(&instruction));
    }
    return finish(&builder, false);
}

struct flow flow_function(const struct code *code, uint64_t entry)
{
    const struct function *function = code_function_at(code, entry);

    if (!function || function->start != entry || function->end - entry > FLOW_BYTES_MAX)
        return flow_empty();

    struct builder builder = start_building(code, entry, function->end - entry);

    add_step(&builder, entry);
    for (size_t i = 0; i < builder.flow.count && !builder.failed; i++) {
        uint64_t next = instruction_end(&builder.flow.steps[i].instruction);

        builder.failed = next > function->end;
        add_step(&builder, next);
    }
    return finish(&builder, true);
}

static struct flow_step no_steps[1];

struct flow flow_empty(void)
{
    return (struct flow){.steps = no_steps};
}

void flow_clear(struct flow *flow)
{
    if (flow->steps != no_steps)
        free(flow->steps);
    *flow = flow_empty();
}

const struct flow_step *flow_step_at(const struct flow *flow, uint64_t address)
{
    for (size_t i = 0; i < flow->count; i++) {
        if (flow->steps[i].instruction.address == address)
            return &flow->steps[i];
    }
    return NULL;
}

struct value step_argument(const struct flow_step *step, size_t index)
{
    return step->before.registers[argument_registers[index]];
}

struct value flow_argument(size_t index)
{
    return value_entry(argument_registers[index]);
}

bool step_calls(const struct flow_step *step)
{
    return step->instruction.operation == OP_CALL || step->instruction.operation == OP_JUMP;
}

bool step_keeps(const struct flow_step *step, enum register_name name)
{
    return value_equal(step->before.registers[name], value_entry(name));
}
