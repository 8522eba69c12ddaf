/* Every object of the old generations, and all large and pinned ones, in the order of addresses. */
#pragma once

#include "heap/runtime.h"

struct heap_object {
    uint64_t address, bytes;
    uint64_t code; /* its info pointer */
    struct ghc_info info;
    /* A copy of it from its header on, which lasts for the call. Of a large one, only the start. */
    const uint64_t *words;
    size_t word_count;
};

/* Memory in which no objects can be told apart. */
enum heap_stretch {
    HEAP_STRETCH_PINNED,
    HEAP_STRETCH_EVALUATED, /* the rest of a thunk that has been replaced by its value */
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

/* Any of the functions may be NULL. */
struct heap_visitor {
    void (*object)(void *context, const struct heap_object *object);
    void (*stretch)(void *context, enum heap_stretch what, uint64_t address, uint64_t bytes);
    void (*part)(void *context, enum heap_part part, uint64_t address, uint64_t bytes);
    bool (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes); /* false stops */
    void *context;
};

/* Finds the runtime and its layout. Returns 0, -EAGAIN, -ESRCH, -ENODATA or -EBADMSG. */
int heap_objects_prepare(struct heap_reader *reader, struct heap_runtime *runtime);

/*
 * One pass, which starts once no major collection is under way. Returns 0, -EAGAIN if one overtook
 * it (forget what was visited), -EINTR or -ESRCH. `began` gets the moment of its start: addresses
 * hold for as long as heap_stood_still says so of the oldest generation.
 */
int heap_objects_visit(struct heap_reader *reader, const struct heap_runtime *runtime,
                       const struct heap_visitor *visitor, struct heap_moment *began);
