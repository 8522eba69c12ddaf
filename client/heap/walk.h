/*
 * The state of one walk over the threads. Each generation lists its own. A list holds until its
 * generation is collected, and threads only pass to older ones. So a round that reads the lists
 * from the youngest to the oldest misses none, and a later round reads only what has changed.
 */
#pragma once

#include "heap/readings.h"
#include "heap/tso.h"

#define WALK_BATCH 64 /* threads that are decoded between two looks at the collector */
/* What has lived through this many collections of a generation is in an older one. */
#define WALK_PROMOTING_COLLECTIONS 3

struct walk_list {
    struct reading *readings;
    size_t count, capacity;
    uint32_t *unsettled; /* the readings that may have to be taken again */
    size_t unsettled_count, unsettled_capacity;
    struct heap_moment since;
    uint64_t head; /* from here to the end it has been read; or 0 */
};

struct walk {
    struct heap_reader reader;
    struct heap_runtime runtime;
    struct heap_store *store;
    struct heap_moment first, now;
    struct walk_list lists[HEAP_GENERATIONS_MAX];
    struct readings earlier; /* from old lists that a collection has made void */
    size_t rereads;
    struct heap_tso batch[WALK_BATCH];
    struct heap_decoded decoded[WALK_BATCH];
};

/* Sets `now`. */
bool walk_look(struct walk *walk);

/* Brings a list up to date. Fails with -EAGAIN if it was collected, -EBADMSG or -E2BIG. */
int walk_read_list(struct walk *walk, size_t generation);

/* Reads those of a list again that ran, or whose objects have moved. */
void walk_reread(struct walk *walk, size_t generation);

/* Whether the addresses of a thread's objects hold now. */
bool walk_is_current(const struct walk *walk, const struct reading *reading);

size_t walk_count(const struct walk *walk);
