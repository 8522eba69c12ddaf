/* What a closure points to, as the collector would see it. */
#pragma once

#include "heap/reader.h"
#include "lib/ghc_pointers.h"

struct heap_pointers {
    struct heap_reader *reader;
    const struct ghc_way *way;
    /*
     * The pointer is untagged. `frame` is the code of the program's frame that holds it, or 0.
     * Returns whether what it points to may be read now.
     */
    bool (*pointer)(void *context, uint64_t pointer, uint64_t frame);
    void (*frame)(void *context, uint64_t code); /* each frame of a stack */
    void *context;
};

/* How many elements an array of pointers has; 0 for other closures. */
uint64_t heap_array_length(const struct heap_pointers *to, uint64_t closure,
                           const struct ghc_info *info);

/*
 * Of an array, only `count` elements from `first` on. A thread gives its stack alone, and a weak
 * pointer all but its key. The stack of a running thread gives the frames that are still whole.
 */
void heap_pointers_visit(const struct heap_pointers *to, uint64_t closure,
                         const struct ghc_info *info, uint64_t first, uint64_t count);

/* The static closure through which code keeps top-level values alive; or 0. */
uint64_t heap_code_references(struct heap_reader *reader, const struct ghc_way *way, uint64_t code);
