/*
 * Everything in a file that could lead to some addresses in its code. The search tries every byte
 * and decodes nothing, so it misses no reference, but now and then finds one that is none.
 */
#pragma once

#include "binary/binary.h"

#define REFERENCES_TRANSFERS_MAX 64
#define SHORT_JUMP_REACH 130 /* the search does not find those */

struct referent {
    uint64_t address;
    /* Where direct calls, jumps and branches with a 32-bit distance would start. */
    uint64_t *transfers;
    size_t transfer_count;
    /* Its address is taken, stored or exported, or the transfers are over the limit. */
    bool escapes;
    /*
     * The start of its symbol, or null. With one, in a file at a fixed address, neither its export
     * nor its row in the table of the runtime's linker is an escape. They are noted instead.
     */
    const char *name;
    bool is_exported, is_listed;
};

/* Sorts the referents, whose addresses must differ. Returns whether it read the whole file. */
bool references_find(const struct binary *binary, struct referent *referents, size_t count);

/* Among referents that references_find has sorted. Null if there is none. */
struct referent *references_to(struct referent *referents, size_t count, uint64_t address);

void references_clear(struct referent *referents, size_t count);
