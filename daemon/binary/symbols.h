/* Look-up by name in a symbol table of any size, in constant memory. */
#pragma once

#include "binary/binary.h"

struct symbol {
    const char *name;
    uint64_t address; /* 0 if the table does not define it, or does so at two addresses */
    uint64_t size;
};

/* `table_type` is SHT_SYMTAB or SHT_DYNSYM. */
void symbols_find(const struct binary *binary, uint32_t table_type, struct symbol *symbols,
                  size_t count);
