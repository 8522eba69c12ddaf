/* Walks a copy of a Haskell stack by the info table that precedes each frame's code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GHC_CHUNKS_MAX 2
/* A function that is running can have this many words on top of the last whole frame. */
#define GHC_SKIPPED_WORDS_MAX 128

struct ghc_chunk {
    uint64_t address; /* of the first word */
    const uint64_t *words;
    size_t word_count;
    uint64_t end; /* of the chunk, which the copy may not reach */
};

struct ghc_stack {
    const struct ghc_chunk *chunks; /* newest first */
    size_t chunk_count;
    bool (*read_code)(void *context, uint64_t address, void *into, size_t bytes);
    void *context;
};

enum ghc_end {
    GHC_WHOLE,
    GHC_TOO_DEEP, /* for `capacity`, or for the copy */
    GHC_BROKEN,   /* no frames are given */
};

/*
 * Writes the return addresses from `sp` on, innermost first, without the frames that only the
 * runtime pushes. A walk counts only if its frames fill the stack exactly.
 */
enum ghc_end ghc_stack_walk(const struct ghc_stack *stack, uint64_t sp, uint64_t *addresses,
                            size_t capacity, size_t *count);
