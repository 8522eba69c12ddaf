/* What fills the heap of a running program, read from outside without stopping it. */
#pragma once

#include "heap/kinds.h"
#include "heap/objects.h"

#define HEAP_CENSUS_TRIES 5

/* The parts are of resident pages. They are disjoint, and sum to the first. */
struct heap_memory {
    uint64_t rss_bytes;
    uint64_t old_bytes, young_bytes, large_bytes, pinned_bytes, free_bytes, outside_heap_bytes;
};

struct heap_census {
    struct heap_memory memory;
    struct heap_kind *kinds; /* largest first; no two have the same name, package and type */
    size_t count;
    uint64_t total_bytes;          /* of the kinds, which have rows for the next two */
    uint64_t not_understood_bytes; /* "[not understood]" */
    uint64_t swapped_bytes;        /* "[swapped out]" */
    /* At most this much of the total came after the last major collection; -1 if not known. */
    int64_t maybe_garbage_bytes;
    uint64_t major_collections; /* so far */
    size_t generations, tries;
    bool nonmoving;
};

struct heap_census_options {
    bool after_gc;      /* wait for the next major collection to end */
    int64_t timeout_ns; /* of that wait; 0 for none */
    /* May be NULL. Called often, with both 0 while it waits. False ends the census with -EINTR. */
    bool (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
};

/*
 * `space` names thunks and functions. Returns 0 or, with a sentence in `failure`, what
 * heap_source_open does, -EAGAIN if major collections overtook every try, -ETIMEDOUT, -EINTR or
 * -EBADMSG. Clear `census` in any case.
 */
int heap_census_of_process(pid_t pid, struct space *space,
                           const struct heap_census_options *options, struct heap_census *census,
                           struct failure *failure);

int heap_census_read(const struct heap_source *source, struct space *space,
                     const struct heap_census_options *options, struct heap_census *census,
                     struct failure *failure);

void heap_census_clear(struct heap_census *census);
