/* The package, the module or the part of GHC's runtime that code without a name is from. */
#pragma once

#include "stacks/symbols.h"

struct origins;

/* Reads the whole program once, and keeps neither argument. */
struct origins *origins_open(const struct elf_file *file, const struct symbols *symbols);
void origins_close(struct origins *origins);

/* Of Haskell code: its module, or else its package, or else NULL. The caller frees. */
char *origins_find_haskell(const struct origins *origins, uint64_t address);

/* FRAME_IN_SCHEDULER, FRAME_IN_RUNTIME or NULL. Only C can be of the scheduler. */
const char *origins_find_runtime(const struct origins *origins, uint64_t address, bool is_c);
