/* The row of a census that an object belongs to. */
#pragma once

#include "heap/census.h"

/* Sets the name, the package and the type. The caller frees the texts. `space` may be NULL. */
void heap_kind_of_code(struct heap_reader *reader, const struct ghc_way *way, struct space *space,
                       uint64_t code, struct heap_kind *kind);

void heap_kind_of_stretch(enum heap_stretch what, struct heap_kind *kind);
void heap_kind_clear(struct heap_kind *kind);
