/* What a pass over a heap reports. */
#pragma once

#include "lib/ghc_heap.h"

struct heap_object {
    uint64_t address, bytes; /* under the non-moving collector, those of its slot */
    uint64_t code;           /* its info pointer */
    struct ghc_info info;
    /* A copy of it from its header on, which lasts for the call. Of a large one, only the start. */
    const uint64_t *words;
    size_t word_count;
};

/* Memory in which no objects can be told apart. */
enum heap_stretch {
    HEAP_STRETCH_PINNED,
    HEAP_STRETCH_EVALUATED, /* the rest of a thunk that has been replaced by its value */
    HEAP_STRETCH_UNUSED,    /* the rest of a compact region, or of a large array that has shrunk */
    HEAP_STRETCH_SWAPPED,
    HEAP_STRETCH_NOT_UNDERSTOOD,
    HEAP_STRETCHES
};

enum heap_part {
    HEAP_PART_OLD,
    HEAP_PART_YOUNG,
    HEAP_PART_LARGE,
    HEAP_PART_PINNED,
    HEAP_PART_FREE,
    HEAP_PARTS
};

/* What a pass learns on the side. */
struct heap_findings {
    uint64_t rss_bytes;     /* of the process, as it began */
    uint64_t rounded_bytes; /* by which old large objects fall short of whole blocks */
    bool is_unswept;        /* the non-moving collector was marking or sweeping */
};

/* Any of the pointers may be NULL. `part` gets resident pages only. */
struct heap_visitor {
    void (*object)(void *context, const struct heap_object *object);
    void (*stretch)(void *context, enum heap_stretch what, uint64_t address, uint64_t bytes);
    void (*part)(void *context, enum heap_part part, uint64_t address, uint64_t bytes);
    bool (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes); /* false stops */
    void *context;
    struct heap_findings *findings;
    /*
     * The objects as of the pass's start: without blocks that are promoted during it, and with
     * what has survived only one collection, unless the next moves it first.
     */
    bool is_snapshot;
    /* If set, it takes most objects in place of `object`, many at a time and in no order. */
    void (*objects)(void *context, uint64_t code, uint64_t count, uint64_t bytes);
};
