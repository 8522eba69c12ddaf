/* The tables that GHC writes with -finfo-table-map: see its rts/include/rts/IPE.h. */
#pragma once

#include "stacks/elf_file.h"

#define IPE_ENTRIES_MAX (1 << 23)
#define IPE_BYTES_MAX (1 << 30)

struct ipe;

/* The texts live as long as the tables, and are empty where GHC knew none. */
struct ipe_place {
    const char *module, *binding;
    const char *table; /* such as "sat_s1Ab_info" */
    const char *file;
    uint32_t line;
    bool is_imported; /* the binding was inlined from another module, which is not named */
};

/* Finds them by their shape, so it needs no symbols. */
struct ipe *ipe_open(const struct elf_file *file);
void ipe_close(struct ipe *ipe);

bool ipe_has_tables(const struct ipe *ipe);
bool ipe_has_compressed(const struct ipe *ipe);

bool ipe_find(const struct ipe *ipe, uint64_t address, struct ipe_place *place);
