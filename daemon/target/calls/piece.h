/* The bounds and instructions of a function, or of a part that the compiler has moved elsewhere. */
#pragma once

#include "target/calls/frames.h"
#include "target/calls/names.h"
#include "target/calls/step.h"

/* A file's code, and what tells its functions apart. */
struct code_file {
    const struct binary *binary;
    const struct names *names;
    const struct frames *frames;
    bool slow_sites;
    uint64_t decoded_bytes; /* and other work that the file can make large */
};

/* A stretch of code that decodes from its first byte to its last. */
struct piece {
    uint64_t start, end;
    const struct frame_record *record; /* or null */
    struct step *steps;
    size_t count;
};

/* Gives a piece with no steps. False if neither the unwind table nor a symbol covers the address.
 */
bool piece_find_bounds(const struct code_file *file, uint64_t address, struct piece *piece);

/* False if the piece may hold data. The caller frees its steps in any case. */
bool piece_decode(const struct code_file *file, struct piece *piece);

bool piece_holds(const struct piece *piece, uint64_t address);

/* Null if no instruction begins there. */
struct step *piece_step_at(const struct piece *piece, uint64_t address);
