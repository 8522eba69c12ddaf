/* The code symbols of an ELF file and of its debug file. Their names live as long as the files. */
#pragma once

#include "stacks/elf_file.h"

#define SYMBOLS_MAX (1 << 24)

struct symbols {
    struct ranges sized, labels; /* a label has no size */
    const char **names;
    size_t count;
    bool has_symtab;
    bool mentions_ghc; /* defines or needs a symbol of GHC's runtime */
};

/* `symbols` must be all zeroes. `debug` may be NULL. */
void symbols_read(struct symbols *symbols, const struct elf_file *file,
                  const struct elf_file *debug);
void symbols_clear(struct symbols *symbols);

/* The symbol whose size covers the address; or NULL. */
const char *symbols_find(const struct symbols *symbols, uint64_t address);

/* Whether a symbol covers the address, or a label is just there. */
bool symbols_has(const struct symbols *symbols, uint64_t address);

/* The name of an item of `sized` or `labels`. */
const char *symbols_name(const struct symbols *symbols, const struct range *range);

/* As the source spells it: without parameters, a version or the marks of a compiler's copies, such
 * as ".cold". It is cut to DEMANGLE_BYTES_MAX. The caller frees. */
char *symbols_readable_name(const char *symbol);

/* The label that the address follows with no other symbol between; or NULL. With a label, `*next`
 * is the symbol of either kind that follows, or NULL. */
const char *symbols_find_label(const struct symbols *symbols, uint64_t address, const char **next);
