/* A thread of the traced process, as the model knows it while it lives. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/hash.h"

enum thread_kind {
    THREAD_OS,
    THREAD_HASKELL,
    THREAD_KIND_COUNT,
};

struct thread_key {
    uint64_t id;
    uint64_t kind;
};

struct thread_usage {
    uint64_t slices;
    uint64_t cpu_ns;
    uint64_t alloc_bytes;
};

/* The costs that nested windows share. */
struct cost {
    uint64_t wall_ns;
    uint64_t cpu_ns;
    uint64_t alloc_bytes;
};

struct open_call;
struct window;

struct call_stack {
    struct open_call *calls; /* outermost first */
    uint32_t count, capacity;
};

struct thread {
    struct thread_key key;
    uint64_t serial; /* unlike its id, never used again */
    char *label;
    bool label_is_name; /* the OS's name stands in for a label */
    struct thread_usage usage;

    struct window *windows; /* open, oldest first */
    uint32_t window_count;
    uint32_t losses;
    uint64_t markers;       /* a single-stepped hit counts as several */
    struct cost in_windows; /* a running total of what closed windows have accounted for */

    struct call_stack calls, pairs; /* which calls.c keeps */

    /* The last marker, if its twin may follow. */
    uint64_t twin_identity;
    uint8_t twin_kind;
    bool twin_awaited;

    UT_hash_handle hh;
};
