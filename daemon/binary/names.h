/* All of a file's symbols for code, in memory. */
#pragma once

#include "binary/binary.h"

#define NAMES_TABLE_BYTES_MAX (256 << 20) /* of a symbol table, and of all the strings */
#define NAMES_MAX 2000000
#define NAME_BYTES_MAX 4000 /* a longer name is left out */

struct name {
    uint64_t address, size;
    const char *text;
    uint8_t type; /* STT_* */
};

/* All zeroes is an empty one. */
struct names {
    struct name *items; /* by address */
    size_t count;
    char *strings[2];
    size_t string_bytes;
    bool complete; /* there is a full symbol table, and not only the exports */
};

/*
 * Reads the exports, and the full table of `binary` or else of `debug`, which may be null. Returns
 * false if a table is over the limits, and so left out.
 */
bool names_load(struct names *names, const struct binary *binary, const struct binary *debug);
void names_clear(struct names *names);

/* The function that holds the address, by its size; or null. */
const struct name *names_around(const struct names *names, uint64_t address);

/* Whether the compiler has moved a function's unlikely code there. Such a part is never called. */
bool names_is_cold(const char *text);

/* Whether GHC could have given its code that name. */
bool names_is_haskell(const char *text);
