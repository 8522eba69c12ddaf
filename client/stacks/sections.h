/* Copies of the sections of a Haskell program, and the info tables and closures in them. */
#pragma once

#include <string.h>

#include "stacks/elf_file.h"

#define SECTIONS_BYTES_MAX (1ULL << 30) /* of each */
#define SECTIONS_NAME_BYTES_MAX 512

struct section {
    uint64_t start, size;
    uint8_t *bytes;
};

struct sections {
    struct section text, data, rodata, functions, slots;
};

/* A section that is missing or too large is empty. Pointers in .data are relocated. */
void sections_read(struct sections *sections, const struct elf_file *file);
void sections_clear(struct sections *sections);

static inline bool section_holds(const struct section *section, uint64_t address, uint64_t bytes)
{
    uint64_t at = address - section->start;

    return at <= section->size && bytes <= section->size - at;
}

/* These two give 0 outside the section. */
static inline uint64_t section_word(const struct section *section, uint64_t address)
{
    uint64_t word = 0;

    if (section_holds(section, address, sizeof(word)))
        memcpy(&word, section->bytes + (address - section->start), sizeof(word));
    return word;
}

static inline int64_t section_int(const struct section *section, uint64_t address)
{
    int32_t value = 0;

    if (section_holds(section, address, sizeof(value)))
        memcpy(&value, section->bytes + (address - section->start), sizeof(value));
    return value;
}

enum table_kind {
    TABLE_NONE,
    TABLE_CONSTRUCTOR,
    TABLE_STATIC, /* of a top-level function or thunk, which other modules may refer to */
    TABLE_INNER,  /* of a local function or thunk, or a return frame, which they cannot */
};

/* What the info table before that code describes. */
enum table_kind sections_table(const struct sections *sections, uint64_t code);

/* How many pointers follow the header of a closure with that code. */
uint64_t sections_pointers(const struct sections *sections, uint64_t code);

/* The printable string that starts there in .rodata; or NULL. */
const char *sections_string(const struct sections *sections, uint64_t address);

/* Such as "base:GHC.Maybe.Just"; or NULL if the code is not a constructor's. */
const char *sections_constructor(const struct sections *sections, uint64_t code);

/* The start of the last C function at or before the address, or 0; and of the next, or 0. */
uint64_t sections_function(const struct sections *sections, uint64_t address, uint64_t *next);
