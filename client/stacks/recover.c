/*
 * Most frames are found from the stack pointer alone. The innermost one that needs the frame
 * pointer has it from a callee that saved it, or else from its own prologue, which says how far
 * above the stack pointer it lies. Searching the stack instead would find the remains of old calls.
 */
#include "stacks/recover.h"

#include <string.h>

#include "stacks/machine.h"

#define NO_ADDRESS 1 /* a return address of 0 would pass for the stack's end */

#ifdef __x86_64__

#define FUNCTION_BYTES_MAX 16384 /* before the call */
#define PROLOGUE_BYTES_MAX 64

static bool starts_with(const uint8_t *code, const char *bytes)
{
    return memcmp(code, bytes, strlen(bytes)) == 0;
}

/* What the instructions after `mov %rsp,%rbp` take from the stack. */
static uint64_t prologue_bytes(const uint8_t code[PROLOGUE_BYTES_MAX])
{
    uint64_t bytes = 0;
    uint32_t wide;

    for (const uint8_t *at = code; at + 7 <= code + PROLOGUE_BYTES_MAX;) {
        if (at[0] == 0x53 || at[0] == 0x50) { /* push %rbx or %rax */
            bytes += 8;
            at++;
        } else if (at[0] == 0x41 && at[1] >= 0x54 && at[1] <= 0x57) { /* push %r12 to %r15 */
            bytes += 8;
            at += 2;
        } else if ((at[0] & 0xf0) == 0x40 && at[1] == 0x89 && at[2] >= 0xc0) { /* mov, registers */
            at += 3;
        } else if ((at[0] == 0x89 || at[0] == 0x31) && at[1] >= 0xc0) { /* mov or xor */
            at += 2;
        } else if (starts_with(at, "\x48\x83\xec")) { /* sub $N,%rsp */
            return bytes + at[3];
        } else if (starts_with(at, "\x48\x83\xc4\x80")) { /* add $-128,%rsp */
            return bytes + 128;
        } else if (starts_with(at, "\x48\x81\xec")) {
            memcpy(&wide, at + 3, sizeof(wide));
            return bytes + wide;
        } else {
            break;
        }
    }
    return bytes;
}

/* The address of the nearest `push %rbp; mov %rsp,%rbp` before `ip`, or 0. */
static uint64_t find_prologue(struct space *space, uint64_t ip)
{
    uint8_t code[4];

    for (uint64_t at = ip - sizeof(code); ip - at < FUNCTION_BYTES_MAX; at--) {
        if (!space_read_code(space, at, code, sizeof(code)))
            break;
        if (starts_with(code, "\x55\x48\x89\xe5"))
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
    uint64_t prologue = find_prologue(space, steps[first.count - 1].address);
    uint8_t code[PROLOGUE_BYTES_MAX];
    struct unwound second;

    if (!prologue || !space_read_code(space, prologue + 4, code, sizeof(code)))
        return first;
    stack->registers[MACHINE_FP] = first.last_sp + prologue_bytes(code);
    second = unwind_stack(space, stack, steps, capacity);
    if (second.end != UNWIND_NO_RULE && second.count >= first.count &&
        (second.count == first.count
             ? second.end == UNWIND_HASKELL && may_call(space, second.haskell_ip, prologue)
             : may_call(space, steps[first.count].address, prologue)))
        return second;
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
