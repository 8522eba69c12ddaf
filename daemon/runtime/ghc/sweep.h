/* Passes over all of a file's code or data, a chunk at a time. */
#pragma once

#include "binary/binary.h"

/* Each chunk can be read this far before its start and past its end; zeros stand in at an edge. */
#define SWEEP_MARGIN 64

enum sweep_part {
    SWEEP_CODE,
    SWEEP_CONSTANTS, /* read-only data */
    SWEEP_DATA,      /* all that is loaded but code: constants, relocations and exports too */
};

typedef void sweep_visit(void *context, uint64_t address, const uint8_t *bytes, size_t size);

/* Returns whether all of it could be read. */
bool sweep(const struct binary *binary, enum sweep_part part, sweep_visit *visit, void *context);

/* How often these bytes, at most SWEEP_MARGIN, occur. `*address` is the last place, or 0. */
size_t sweep_search(const struct binary *binary, enum sweep_part part, const void *bytes,
                    size_t size, uint64_t *address);
