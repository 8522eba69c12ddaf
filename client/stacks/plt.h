/* The stubs through which a file calls functions of other files. */
#pragma once

#include "stacks/elf_file.h"

struct plt_stub {
    const char *target; /* lives as long as the file; or NULL */
    int pushed_bytes;   /* since the call; negative if that is not known */
};

/* Whether the address is in a procedure linkage table. */
bool plt_find(const struct elf_file *file, uint64_t address, struct plt_stub *stub);
