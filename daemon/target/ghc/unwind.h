/* The bounds of C functions, from .eh_frame, which strip leaves in place. */
#pragma once

#include "target/binary.h"

#define UNWIND_FUNCTIONS_MAX 262144

struct function {
    uint64_t start, end;
};

/* Those that lie between two addresses, in order and without overlap. The caller frees them. */
size_t unwind_functions(const struct binary *binary, uint64_t start, uint64_t end,
                        struct function **functions);
