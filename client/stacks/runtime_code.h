/* Where GHC's runtime lies in a program, found without symbols. */
#pragma once

#include "stacks/sections.h"

#define RUNTIME_MOVED_MAX 65536

/* What was not found is zero. */
struct runtime_code {
    uint64_t start, end;
    uint64_t scheduler_start, scheduler_end;
    struct ranges
        moved; /* its hot functions, such as the collector's, which the linker puts first */
};

/* The runtime follows `haskell_end`. `entry` is the program's, and `runtime` is all zeroes. */
void runtime_code_find(struct runtime_code *runtime, const struct sections *sections,
                       uint64_t haskell_end, uint64_t entry);
void runtime_code_clear(struct runtime_code *runtime);
