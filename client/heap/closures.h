/* The size and the name of a closure, neither of which needs symbols. */
#pragma once

#include "heap/reader.h"

/* With its header; 0 if no closure is there. It can be absurd if the memory is. */
uint64_t heap_closure_words(struct heap_reader *reader, const struct ghc_way *way,
                            uint64_t closure);

/* The address of a constructor's name; 0 if `code` is no constructor's. */
uint64_t heap_constructor_text(struct heap_reader *reader, const struct ghc_way *way,
                               uint64_t code);

/* Writes "package:Module.Name". False if there is none, or it does not fit. */
bool heap_constructor_name(struct heap_reader *reader, const struct ghc_way *way, uint64_t code,
                           char *name, size_t size);
