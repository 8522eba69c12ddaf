/* A span's single windows and GC pauses, queued until its owner takes them. */
#pragma once

#include "session/gaps.h"

#define TIMELINE_BYTES_MAX (16 << 20)       /* of one queue */
#define TIMELINE_TOTAL_BYTES_MAX (64 << 20) /* of all together */
#define TIMELINE_USER_BYTES_MAX (32 << 20)  /* past this total, only root's queues grow */

enum entry_kind {
    ENTRY_WINDOW,
    ENTRY_UNCLOSED,
    ENTRY_GC_PAUSE,
};

struct timeline_entry {
    struct timeline_entry *next;
    enum entry_kind kind;
    uint32_t bytes;
    uint64_t start_ns;
    uint64_t end_ns;

    /* The rest is of windows. */
    const struct tag *tag;
    struct thread_key thread;
    const char *label;
    uint64_t outer_start_ns; /* of the oldest window that its thread had open, itself included */
    bool last_open;          /* its thread has no other window open */
    bool apart;              /* it overlaps an earlier one, or closed on another thread */
    bool scaled;             /* some counter did not count all the time */
    uint32_t present;        /* a set of metrics */
    uint64_t values[];       /* of those, in order */
};

struct timeline {
    struct observer observer;
    struct span *span;
    struct timeline_entry *first, *last;
    size_t count;
    size_t bytes;
    size_t granted_bytes; /* its part of the total */
    size_t full_bytes;    /* what it held when it overflowed; 0 once it has drained to half */
    struct overlap *overlaps;
    struct gaps gaps;
};

/* Starts queueing. The span owns the result. Call it only from a waiter. */
struct timeline *timeline_start(struct span *span);

/* Null if the span has none. */
struct timeline *timeline_of(const struct span *span);

/* Frees the first entry. */
void timeline_pop(struct timeline *timeline);
