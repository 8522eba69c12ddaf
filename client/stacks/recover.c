/*
 * Most frames are found from the stack pointer alone. The innermost one that needs the frame
 * pointer has it from a callee that saved it, or else from its own prologue, which says how far
 * above the stack pointer it lies. Searching the stack instead would find the remains of old calls.
 */
#include "stacks/recover.h"

#include <string.h>
#include <sys/param.h>

#include "stacks/machine.h"

#define NO_ADDRESS 1 /* a return address of 0 would pass for the stack's end */

#ifdef __x86_64__

#define FUNCTION_BYTES_MAX 16384 /* before the call */
#define PROLOGUE_BYTES_MAX 96
#define PUSHES_MAX 6 /* of the registers that a callee saves, and one to align the stack */

static bool starts_with(const uint8_t *code, const char *bytes)
{
    return memcmp(code, bytes, strlen(bytes)) == 0;
}

/* What the first `sub` of the code takes from the stack pointer. */
static uint64_t local_bytes(const uint8_t code[PROLOGUE_BYTES_MAX])
{
    uint32_t wide;

    for (const uint8_t *at = code; at + 7 <= code + PROLOGUE_BYTES_MAX; at++) {
        if (starts_with(at, "\x48\x83\xec"))
            return at[3];
        if (starts_with(at, "\x48\x83\xc4\x80")) /* add $-128,%rsp */
            return 128;
        if (starts_with(at, "\x48\x81\xec")) {
            memcpy(&wide, at + 3, sizeof(wide));
            return wide;
        }
    }
    return 0;
}

/* The address of the nearest `mov %rsp,%rbp` before `ip`, or 0. */
static uint64_t find_prologue(struct space *space, uint64_t ip)
{
    uint8_t code[3];

    for (uint64_t at = ip - sizeof(code); ip - at < FUNCTION_BYTES_MAX; at--) {
        if (!space_read_code(space, at, code, sizeof(code)))
            break;
        if (starts_with(code, "\x48\x89\xe5"))
            return at;
    }
    return 0;
}

/* Whether the call before that return address can have led to the function with this prologue. */
static bool may_call(struct space *space, uint64_t return_address, uint64_t prologue)
{
    uint8_t call[5], target[6];
    uint64_t address;
    int32_t distance;

    if (!space_read_code(space, return_address - sizeof(call), call, sizeof(call)))
        return false;
    if (call[0] != 0xe8)
        return true;
    memcpy(&distance, call + 1, sizeof(distance));
    address = return_address + distance;
    if (prologue - address < PROLOGUE_BYTES_MAX)
        return true;
    /* An entry of the procedure linkage table is an indirect jump, perhaps after an endbr64. */
    return space_read_code(space, address, target, sizeof(target)) &&
           (starts_with(target, "\xff\x25") || starts_with(target, "\xf3\x0f\x1e\xfa\xff\x25") ||
            starts_with(target, "\xf3\x0f\x1e\xfa\xf2\xff"));
}

static struct unwound go_on(struct space *space, struct stack_copy *stack,
                            struct unwind_step *steps, size_t capacity, struct unwound first)
{
    uint64_t ip = steps[first.count - 1].address, prologue = find_prologue(space, ip);
    uint8_t code[PROLOGUE_BYTES_MAX] = {0};

    if (!prologue || !space_read_code(space, prologue, code, MIN(sizeof(code), ip - prologue)))
        return first;
    for (uint64_t pushes = 0; pushes <= PUSHES_MAX; pushes++) {
        struct unwound walk;

        stack->registers[MACHINE_FP] = first.last_sp + local_bytes(code) + 8 * pushes;
        walk = unwind_stack(space, stack, steps, capacity);
        if (walk.end != UNWIND_NO_RULE &&
            (walk.count > first.count
                 ? may_call(space, steps[first.count].address, prologue)
                 : walk.end == UNWIND_HASKELL && may_call(space, walk.haskell_ip, prologue)))
            return walk;
    }
    return first;
}

#endif

struct unwound recover_stack(struct space *space, struct stack_copy *stack,
                             struct unwind_step *steps, size_t capacity)
{
    struct unwound walk;

    for (int i = 0; i < MACHINE_REGISTERS; i++)
        if (i != MACHINE_SP)
            stack->registers[i] = NO_ADDRESS;
    walk = unwind_stack(space, stack, steps, capacity);
#ifdef __x86_64__
    if (walk.end == UNWIND_NO_RULE && walk.count)
        walk = go_on(space, stack, steps, capacity, walk);
#endif
    return walk;
}
