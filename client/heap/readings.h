/* What was read of threads, and a table of the latest reading of each. */
#pragma once

#include "heap/thread.h"

#define READING_NO_OBJECT UINT8_MAX

struct reading {
    struct heap_thread thread;
    uint64_t address, progress;            /* as in struct heap_tso */
    uint32_t fields_hash, unchanged_since; /* the latter is an epoch of the youngest generation */
    /* The addresses of its objects hold while this generation is in this epoch. */
    uint32_t epoch;
    uint8_t generation;
    bool finished;
    bool is_busy;    /* it has been seen to run since it was found in its list */
    bool is_shallow; /* as in struct heap_decoded */
};

/* All zeros is empty. */
struct readings {
    struct reading *items;
    size_t count, capacity;
    uint32_t *slots; /* by a hash of the id: an index plus 1, or 0 */
    size_t slot_count;
};

/* Replaces the reading of the same thread. Past HEAP_THREADS_MAX, new threads are left out. */
void readings_put(struct readings *readings, const struct reading *reading);

/* Or NULL. */
const struct reading *readings_find(const struct readings *readings, uint64_t id);

void readings_clear(struct readings *readings);
