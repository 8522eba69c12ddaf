/* A span's single windows and GC pauses, queued until its owner takes them. */
#pragma once

#include "observe/span.h"

#define TIMELINE_BYTES_MAX (16 << 20)       /* of one queue */
#define TIMELINE_TOTAL_BYTES_MAX (64 << 20) /* of all together */
#define TIMELINE_USER_BYTES_MAX (32 << 20)  /* past this total, only root's queues grow */
#define GAPS_MAX 64 /* that wait to be taken; a further one widens the last of its kind */

enum gap_kind {
    GAP_LOST_MARKERS,
    GAP_LOST_GC_PAUSES,
    GAP_QUEUE_FULL,
    GAP_PAUSED,
    GAP_NO_PROBES,
    GAP_KIND_COUNT,
};

struct gap {
    enum gap_kind kind;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count; /* of what was lost; 0 if that is unknown */
};

/* The stretches of time for which a timeline is incomplete, and why. */
struct gaps {
    const struct session *session;
    struct gap list[GAPS_MAX + GAP_KIND_COUNT];
    size_t count;
    uint64_t start_ns;

    bool dropping; /* nothing has been queued since the last drop */
    uint64_t dropped_ns;

    /* What the list accounts for, and a time at which that was all. */
    uint64_t lost_markers;
    uint64_t lost_pauses;
    uint64_t blind_ns;
    uint64_t lifts;
    bool paused;
    uint64_t updated_ns;
};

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
    uint64_t serial;
    struct window_parent parent;
    const struct tag *tag;
    struct thread_key thread;
    const char *label;
    uint64_t outer_start_ns; /* of the oldest window that its thread had open, itself included */
    bool last_open;          /* its thread has no other window open */
    bool apart;              /* it overlaps an earlier one, or closed on another thread */
    bool scaled;             /* some counter did not count all the time */
    uint8_t missing;         /* classes of probes */
    uint16_t status;         /* of a request's response; else 0 */
    enum window_fate fate;   /* of ENTRY_UNCLOSED */
    struct metric_set present;
    uint64_t values[]; /* of those, in order */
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

/* Brings the list up to now, with a gap that still lasts. Returns the time, or the process's end.
 */
uint64_t gaps_settle(struct gaps *gaps);
