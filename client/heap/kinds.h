/* The row of a census that an object belongs to. */
#pragma once

#include "heap/reader.h"
#include "heap/visitor.h"

struct space;

enum heap_kind_type {
    HEAP_KIND_CONSTRUCTOR,
    HEAP_KIND_THUNK,
    HEAP_KIND_FUNCTION,
    HEAP_KIND_ARRAY,
    HEAP_KIND_BYTES,
    HEAP_KIND_STACK,
    HEAP_KIND_PINNED,
    HEAP_KIND_OTHER,
};

/* The texts are untrusted. */
struct heap_kind {
    const char *name;
    const char *package; /* without its version; or NULL */
    enum heap_kind_type type;
    int64_t count; /* -1 where objects cannot be told apart */
    uint64_t bytes;
};

/* Sets the name, the package and the type. The caller frees the texts. `space` may be NULL. */
void heap_kind_of_code(struct heap_reader *reader, const struct ghc_way *way, struct space *space,
                       uint64_t code, struct heap_kind *kind);

void heap_kind_of_stretch(enum heap_stretch what, struct heap_kind *kind);
void heap_kind_clear(struct heap_kind *kind);

/* By name, package and type. */
int heap_kind_compare(const struct heap_kind *a, const struct heap_kind *b);

/* "constructor", "thunk" and so on. */
const char *heap_kind_type_name(enum heap_kind_type type);
