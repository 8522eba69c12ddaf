/*
 * A search by levels from the roots of a heap, which tallies the chains to wanted objects.
 *
 * A settled object stays in place until a major collection, so a pointer to it is true however
 * long ago it was read. Any other pointer may be to something that has moved. Its holder is read
 * again in a window, which counts only if no collection at all fell into it (search_window.c).
 *
 * A census also has what has survived only one collection, which a large nursery makes much. A
 * search that takes those survivors as settled holds only until the next collection of any kind.
 *
 * Top-level values are reached as the collector reaches them, through the code of live closures
 * and frames: one that it has given up still points to where its value was.
 */
#pragma once

#include "heap/chains.h"
#include "heap/marks.h"
#include "heap/pointers.h"
#include "heap/runtime.h"
#include "lib/memory.h"

#define SEARCH_LARGE_BYTES (GHC_BLOCK / 2) /* no smaller object has blocks of its own */
#define SEARCH_RECENT 256
#define SEARCH_PIECE 1024 /* elements of an array that are read as one */

struct search_code {
    uint64_t address;
    struct ghc_info info;
    uint32_t kind;
    bool is_wanted, is_followed;
};

/* An object that does not move, and is to be read in a window. */
struct search_task {
    uint64_t address;   /* 0 for the threads that are not settled */
    uint64_t thread_id; /* whose stack it is; or 0 */
    uint32_t chain;     /* of its holder */
    uint32_t first;     /* element of an array; of a thread, how often it has been read */
};

struct search_words {
    uint64_t *items;
    size_t count, capacity;
};

struct search {
    struct heap_reader reader;
    struct heap_runtime runtime;
    struct heap_moment began;
    struct space *space;
    const struct heap_holders_options *options;
    struct marks marks;
    struct chains *chains;
    struct search_known *codes, *statics;
    struct search_code *recent_codes[SEARCH_RECENT]; /* in front of those tables */
    uint64_t recent_statics[SEARCH_RECENT];
    struct search_words unread_statics;
    struct search_task *tasks;
    size_t task_count, task_capacity;
    struct search_window *window;
    size_t window_bytes;
    uint64_t wanted_bytes, traced_bytes, heap_bytes, objects, objects_read;
    size_t work; /* since the last look at the collector */
    /* A thread that is not blocked holds much for a moment only, so other roots come first. */
    struct search_words busy_threads;
    bool takes_survivors, takes_busy_threads, missed_young;
};

/* Whether closures of a type are threads or hold frames. Those are read in windows alone. */
static inline bool search_has_frames(uint32_t type)
{
    return type == GHC_TSO || type == GHC_STACK || type == GHC_AP_STACK || type == GHC_CONTINUATION;
}

static inline void search_words_add(struct search_words *words, uint64_t word)
{
    words->items = memory_grow(words->items, words->count, &words->capacity, sizeof(word));
    words->items[words->count++] = word;
}

void search_init(struct search *search, const struct heap_source *source, struct space *space,
                 const struct heap_holders_options *options);
void search_clear(struct search *search);

/* NULL if it is not the code of a closure or a frame. */
struct search_code *search_code(struct search *search, uint64_t address);

/* A kind that has the name which profiles have for this code. */
uint32_t search_code_kind(struct search *search, enum holder_type type, uint64_t code);

/* Takes up the top-level values that live code or a live pointer leads to. */
void search_follow_code(struct search *search, struct search_code *code);
void search_follow_static(struct search *search, uint64_t closure);

/* Goes through what those two have taken up, and makes a task of each evaluated value. */
void search_read_statics(struct search *search);

/* The chain that goes on through an object. Indirections and stacks add no step. */
uint32_t search_chain_through(struct search *search, uint32_t chain,
                              const struct search_code *code);

/* Its size, if it is wanted and has not been counted; else 0. */
uint64_t search_wanted_bytes(struct search *search, uint64_t address,
                             const struct search_code *code);
void search_count(struct search *search, uint64_t address, const struct search_code *code,
                  uint32_t chain, uint64_t bytes);

/* For an old object that is met for the first time: one that came after the pass counts too. */
void search_count_newcomer(struct search *search, uint64_t address, const struct search_code *code,
                           uint32_t chain);

void search_defer(struct search *search, struct search_task task);

bool search_is_too_large(const struct search *search);

/* Reads the collector's state. Returns 0, -EAGAIN if settled objects moved, -E2BIG, -EINTR or
 * -ESRCH. */
int search_look(struct search *search, struct heap_moment *now);
