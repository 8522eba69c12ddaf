/*
 * The few instructions that show how the parts of a Haskell program refer to each other. Each of
 * these tries one address, which may lie in data or inside another instruction, and gives 0 or
 * false if there is nothing of its kind. They are inline, since they run on every byte of the
 * program.
 */
#pragma once

#include <sys/param.h>

#include "stacks/sections.h"

#define START_BYTES 64 /* of _start */

#ifdef __aarch64__

static inline uint64_t arm64_signed(uint64_t field, unsigned bits)
{
    uint64_t sign = 1ULL << (bits - 1);

    return ((field & (2 * sign - 1)) ^ sign) - sign;
}

/* `opcode` is that of b or bl. */
static inline uint64_t arm64_target(const struct section *text, uint64_t at, uint32_t opcode)
{
    uint32_t word = at % 4 ? 0 : section_int(text, at);

    return word >> 26 == opcode ? at + 4 * arm64_signed(word, 26) : 0;
}

static inline uint64_t instructions_jump(const struct section *text, uint64_t at)
{
    return arm64_target(text, at, 0x05);
}

static inline bool instructions_next_call(const struct section *text, uint64_t end, uint64_t *at,
                                          uint64_t *target)
{
    for (*at += 4 - *at % 4; *at < end && section_holds(text, *at, 4); *at += 4)
        if ((*target = arm64_target(text, *at, 0x25)))
            return true;
    return false;
}

/* An adrp, and then an add or a load from the global offset table. */
static inline uint64_t instructions_operand(const struct sections *sections, uint64_t at)
{
    uint32_t first = at % 4 ? 0 : section_int(&sections->text, at);

    if ((first & 0x9f000000) != 0x90000000)
        return 0;

    uint32_t second = section_int(&sections->text, at + 4);
    uint64_t page =
        at - at % 4096 + (arm64_signed((first >> 3 & ~3U) | (first >> 29 & 3), 21) << 12);
    uint64_t offset = second >> 10 & 0xfff;

    if ((second >> 5 & 31) != (first & 31))
        return 0;
    if (second >> 22 == 0x244)
        return page + offset;
    return second >> 22 == 0x3e5 ? section_word(&sections->slots, page + 8 * offset) : 0;
}

/* _start passes main in x0, or else a stub after it that jumps there. */
static inline uint64_t instructions_main(const struct sections *sections, uint64_t entry)
{
    const struct section *text = &sections->text;

    for (uint64_t at = entry; at - entry < START_BYTES; at += 4) {
        uint64_t main = section_int(text, at) & 31 ? 0 : instructions_operand(sections, at);

        if (main - entry < 2ULL * START_BYTES)
            return instructions_jump(text, main) ?: instructions_jump(text, main + 4);
        if (main)
            return main;
    }
    return 0;
}

/* The compiler's prologue comes before the assembly. */
static inline uint64_t instructions_run_entry(const struct sections *sections, uint64_t assembly)
{
    uint64_t next;

    return sections_function(sections, assembly, &next);
}

#else

#define X86_CALL 0xe8
#define X86_JUMP 0xe9

/* The address that the instruction there loads or stores, in the forms that GHC writes; or 0. */
static inline uint64_t instructions_operand(const struct sections *sections, uint64_t at)
{
    const struct section *text = &sections->text;
    const uint8_t *code = text->bytes + (at - text->start);

    if ((code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 0x05)
        return at + 7 + section_int(text, at + 3); /* lea X(%rip), %reg */
    if (code[0] == 0x49 && code[1] == 0xc7 && (code[2] & 0xbf) == 0x04 && code[3] == 0x24)
        return section_int(text, at + 4 + (code[2] >> 6)); /* movq $X, n(%r12) */
    if (code[0] == 0x48 && code[1] == 0xc7 && code[2] == 0x45)
        return section_int(text, at + 4); /* movq $X, n(%rbp) */
    return 0;
}

/* The byte of a jump is common in other instructions. A real one follows a move or a change of Sp.
 */
static inline bool x86_follows_instruction(const uint8_t *jump)
{
    return memcmp(jump - 4, "\x48\x83\xc5", 3) == 0 || memcmp(jump - 6, "\x41\xbe", 2) == 0 ||
           ((jump[-3] & 0xfa) == 0x48 && jump[-2] == 0x89 && jump[-1] >= 0xc0) ||
           ((jump[-4] & 0xfa) == 0x48 && (jump[-3] & 0xfd) == 0x89 && jump[-2] >> 6 == 1 &&
            (jump[-2] & 7) != 4);
}

static inline uint64_t instructions_jump(const struct section *text, uint64_t at)
{
    const uint8_t *code = text->bytes + (at - text->start);

    return *code == X86_JUMP && at - text->start >= 6 && x86_follows_instruction(code)
               ? at + 5 + section_int(text, at + 1)
               : 0;
}

/* The next call after the one at `*at`, and before `end`. Some only look like one. */
static inline bool instructions_next_call(const struct section *text, uint64_t end, uint64_t *at,
                                          uint64_t *target)
{
    uint64_t from = *at + 1 - text->start, size = MIN(end - text->start, text->size);
    const uint8_t *call = from < size ? memchr(text->bytes + from, X86_CALL, size - from) : NULL;

    if (!call)
        return false;
    *at = text->start + (call - text->bytes);
    *target = *at + 5 + section_int(text, *at + 1);
    return true;
}

static inline uint64_t instructions_main(const struct sections *sections, uint64_t entry)
{
    const struct section *text = &sections->text;

    for (uint64_t at = entry; at - entry < START_BYTES; at++) {
        uint64_t opcode = section_int(text, at) & 0xffffff, operand = section_int(text, at + 3);
        /* mov $main, %rdi; or lea main(%rip), %rdi */
        uint64_t main = opcode == 0xc7c748 ? operand : opcode == 0x3d8d48 ? at + 7 + operand : 0;

        if (main && section_holds(text, main, 1))
            return main;
    }
    return 0;
}

static inline uint64_t instructions_run_entry(const struct sections *sections, uint64_t assembly)
{
    (void)sections;
    return assembly;
}

#endif
