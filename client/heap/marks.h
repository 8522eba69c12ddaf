/* Bits for each word of a heap, and the objects that a search by levels has yet to look at. */
#pragma once

#include "heap/source.h"

#define MARKS_CHAIN_BITS 24
#define MARKS_HEAP_SHARE 16 /* the bits take one part in so many of the size of the heap */

enum mark {
    MARK_SETTLED, /* an object starts here that was old before the search began */
    MARK_WANTED,  /* its start, or all of its slot under the non-moving collector */
    MARK_VARIABLE,
    MARK_SEEN,
    MARKS
};

struct marks {
    uint64_t start;
    struct marks_megablock **megablocks;
    size_t count;
    struct marks_level {
        uint32_t *items; /* the megablocks in which objects wait */
        size_t count, capacity;
    } levels[2];
    unsigned next; /* the level that is being filled */
    size_t bytes;  /* of memory that all this takes */
};

void marks_init(struct marks *marks, const struct heap_source *source);
void marks_clear(struct marks *marks);

/* Addresses outside the heap have no marks. The last two return whether they changed anything. */
bool marks_has(const struct marks *marks, enum mark mark, uint64_t address);
bool marks_set(struct marks *marks, enum mark mark, uint64_t address);
bool marks_unset(struct marks *marks, enum mark mark, uint64_t address);

/* The first address from `from` on that has the mark; or 0. */
uint64_t marks_find(const struct marks *marks, enum mark mark, uint64_t from);

void marks_enqueue(struct marks *marks, uint64_t address, uint32_t chain);

static inline bool marks_are_waiting(const struct marks *marks)
{
    return marks->levels[marks->next].count;
}

/*
 * Takes what has been enqueued, a megablock at a time so that no page is read twice. What `take`
 * enqueues is for the next call. Once it returns an error, so does this, and the rest is lost.
 */
int marks_take_level(struct marks *marks,
                     int (*take)(void *context, uint64_t address, uint32_t chain), void *context);
