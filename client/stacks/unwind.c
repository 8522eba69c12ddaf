#include "stacks/unwind.h"

#include <string.h>

#include "stacks/machine.h"
#include "stacks/rule.h"

static enum unwind_end end_of(enum rule_result result)
{
    return result == RULE_OUTERMOST     ? UNWIND_WHOLE
           : result == RULE_BEYOND_COPY ? UNWIND_COPY_ENDS
                                        : UNWIND_NO_RULE;
}

/* Moves to the caller, and sets the role of the address there. */
static enum rule_result step_out(const struct code_facts *facts, const struct stack_copy *stack,
                                 struct registers *registers, enum address_role *role)
{
    const struct registers callee = *registers;
    bool interrupted = facts->is_sigreturn || (facts->rule && rule_is_signal(facts->rule));
    enum rule_result result = facts->is_sigreturn ? rule_leave_signal(stack, registers)
                              : facts->rule       ? rule_apply(facts->rule, stack, registers)
                                                  : rule_follow_frame_pointer(stack, registers);

    if (result != RULE_DONE)
        return result;
    registers->ip &= MACHINE_ADDRESS_MASK;
    /* Some threads and coroutines start with a return address of 0. */
    if (!registers->ip && facts->rule && !interrupted)
        return RULE_OUTERMOST;

    uint64_t before = callee.values[MACHINE_SP], after = registers->values[MACHINE_SP];
    /* Only code that has called nothing can have left the stack pointer alone. */
    bool climbs = after > before || (after == before && *role == ADDRESS_RUNNING);

    *role = interrupted ? ADDRESS_RUNNING : ADDRESS_RETURN;
    return registers->known >> MACHINE_SP & 1 && (climbs || interrupted) ? RULE_DONE : RULE_FAILED;
}

static uint64_t haskell_sp(const struct registers *registers)
{
    return registers->known >> MACHINE_GHC_SP & 1 ? registers->values[MACHINE_GHC_SP] : 0;
}

struct unwound unwind_stack(struct space *space, const struct stack_copy *stack,
                            struct unwind_step *steps, size_t capacity)
{
    struct registers registers = {.ip = stack->ip, .known = (1ULL << MACHINE_REGISTERS) - 1};
    enum address_role role = ADDRESS_RUNNING;
    struct unwound walk = {.end = UNWIND_NO_RULE};

    memcpy(registers.values, stack->registers, sizeof(registers.values));
    for (;;) {
        struct code_facts facts = space_facts(space, registers.ip);

        /* A handler returns to code that never called it. Any other call may be the last
         * instruction of its function, so the byte before the return address stands for it. */
        if (facts.is_sigreturn)
            role = ADDRESS_RUNNING;
        else if (role == ADDRESS_RETURN)
            facts = space_facts(space, registers.ip - 1);
        if (facts.kind == CODE_HASKELL) {
            walk.end = UNWIND_HASKELL;
            walk.haskell_ip = registers.ip;
            walk.haskell_sp = haskell_sp(&registers);
            return walk;
        }
        if (facts.kind == CODE_NONE && walk.count)
            return walk;
        if (walk.count == capacity) {
            walk.end = UNWIND_TOO_DEEP;
            return walk;
        }
        steps[walk.count++] = (struct unwind_step){registers.ip, role};
        walk.last_sp = registers.values[MACHINE_SP];
        if (facts.kind == CODE_NONE)
            return walk;

        uint64_t sp = registers.values[MACHINE_SP];
        /* A signal's handler may have run on a stack of its own. */
        enum rule_result result = sp - stack->address > stack->size
                                      ? RULE_BEYOND_COPY
                                      : step_out(&facts, stack, &registers, &role);

        if (result != RULE_DONE) {
            walk.end = end_of(result);
            return walk;
        }
    }
}
