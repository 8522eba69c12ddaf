/* The bytes by which the search narrows down x86-64 code. */
#include <string.h>

#include "runtime/ghc/sweep.h"
#include "runtime/ghc/x86_64/instruction.h"
#include "runtime/ghc/x86_64/large.h"
#include "runtime/ghc/x86_64/placement.h"

#define FIELD_AT 3 /* after the prefix, the opcode and the byte that names r13 */

static bool matches(const struct code *code, uint64_t at, enum hint hint, int32_t number)
{
    switch (hint) {
    case HINT_LOADS_FIELD: /* mov OFFSET(%r13), REGISTER */
        return code_holds(code, at, "\x49\x8b", 2) || code_holds(code, at, "\x4d\x8b", 2);
    case HINT_LOWERS_HP: /* sub OFFSET(%r13), %r12 */
        return code_holds(code, at, "\x4d\x2b\xa5", FIELD_AT);
    case HINT_SETS_FIELD: /* movq $NUMBER, OFFSET(%r13) */
        return code_holds(code, at + FIELD_AT + sizeof(int32_t), &number, sizeof(number));
    case HINT_CAPABILITY: /* lea -N(%r13), into rax, rcx or rdi */
        return code_holds(code, at + 2, "\x45", 1) || code_holds(code, at + 2, "\x4d", 1) ||
               code_holds(code, at + 2, "\x7d", 1);
    case HINT_SECOND_ARGUMENT:
    case HINT_THIRD_ARGUMENT:
        return code_holds(code, at + 1, &number, sizeof(number));
    default:
        return true;
    }
}

static uint64_t find(const struct code *code, uint64_t from, enum hint hint, int32_t number)
{
    /* The others are found by their displacement. */
    static const char *const beginnings[HINT_COUNT] = {
        [HINT_SETS_FIELD] = "\x49\xc7\x85",
        [HINT_CAPABILITY] = "\x49\x8d",
        [HINT_SECOND_ARGUMENT] = "\xbe",
        [HINT_THIRD_ARGUMENT] = "\xba",
        [HINT_CALL] = "\xe8",
    };
    const char *text = beginnings[hint];
    const void *bytes = text ? (const void *)text : &number;
    size_t size = text ? strlen(text) : sizeof(number), lead = text ? 0 : FIELD_AT;

    for (uint64_t at = from + lead; (at = code_search(code, at, bytes, size)); at++) {
        if (matches(code, at - lead, hint, number))
            return at - lead;
    }
    return 0;
}

static bool could_name(const struct code *code, const struct function *function, uint64_t address)
{
    for (uint64_t at = function->start; at + sizeof(int32_t) <= function->end; at++) {
        int32_t field;

        memcpy(&field, code->bytes + (at - code->start), sizeof(field));
        if ((uint64_t)field == address || at + sizeof(field) + field == address)
            return true;
    }
    return false;
}

struct reader_search {
    uint64_t start, size; /* of where the flag may be */
    bool found;
};

static int32_t field_at(const uint8_t *bytes)
{
    int32_t field;

    memcpy(&field, bytes, sizeof(field));
    return field;
}

/* `load` is a movzbl into eax. Gives the address that it reads, if it or the step before says. */
static uint64_t loaded_address(const uint8_t *load, uint64_t address)
{
    int32_t distance = field_at(load + 3), base = field_at(load - 4);

    if (load[2] == 0x05) /* from rip */
        return address + 7 + distance;
    if (load[2] == 0x80 && memcmp(load - 7, "\x48\x8d\x05", 3) == 0) /* lea from rip into rax */
        return address + base + distance;
    if (load[2] == 0x80 && memcmp(load - 7, "\x48\xc7\xc0", 3) == 0) /* a number into rax */
        return (uint64_t)base + distance;
    return 0;
}

static void search_readers(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct reader_search *search = context;

    for (const uint8_t *at = bytes; (at = memmem(at, bytes + size + 1 - at, "\x0f\xb6", 2)); at++) {
        bool returns = at[7] == 0xc3 || (at[7] == 0x5d && at[8] == 0xc3);

        search->found |=
            returns && loaded_address(at, address + (at - bytes)) - search->start < search->size;
    }
}

static bool returns_byte(const struct code *code, uint64_t start, uint64_t size)
{
    struct reader_search search = {start, size, false};

    sweep(code->binary, SWEEP_CODE, search_readers, &search);
    return search.found;
}

const struct dialect dialect_x86_64 = {
    /* sub $0x30, %rsp; mov %rsp, %rax; sub $N, %rsp */
    .in_run = {10, {0x48, 0x83, 0xec, 0x30, 0x48, 0x89, 0xe0, 0x48, 0x81, 0xec}},
    .oldest = "8.10",
    .result = X86_RAX,
    .relative_relocation = R_X86_64_RELATIVE,
    .decode = instruction_decode,
    .find = find,
    .could_name = could_name,
    .returns_byte = returns_byte,
    .find_large = large_find_x86_64,
    .add_sites = placement_add_sites,
};
