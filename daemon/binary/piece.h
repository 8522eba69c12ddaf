/* A function, or a part that the compiler has moved elsewhere, as its instructions. */
#pragma once

#include <stdlib.h>

#include "binary/frames.h"

/* It decodes from its first byte to its last. */
struct piece {
    uint64_t start, end;
    const struct frame_record *record; /* or null */
    struct step *steps;
    size_t count;
};

static inline bool piece_holds(const struct piece *piece, uint64_t address)
{
    return address >= piece->start && address < piece->end;
}

/* Null if no instruction begins there. */
static inline struct step *piece_step_at(const struct piece *piece, uint64_t address)
{
    if (!piece->count)
        return NULL;
    return bsearch(&address, piece->steps, piece->count, sizeof(*piece->steps),
                   binary_compare_addresses);
}

/* Whether the piece has code that no known path leads to. */
static inline bool piece_has_left_overs(const struct piece *piece)
{
    for (size_t i = 0; i < piece->count; i++) {
        if (step_is_left_over(&piece->steps[i]))
            return true;
    }
    return false;
}
