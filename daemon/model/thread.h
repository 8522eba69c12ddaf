/* A thread of the traced process, as the model knows it while it lives. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <perfd/records.h>

#include "lib/hash.h"
#include "lib/metric.h"
#include "model/queue.h"

static inline const char *thread_kind_name(enum thread_kind kind)
{
    return kind == THREAD_HASKELL ? "haskell" : "os";
}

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

static inline struct cost cost_of(const uint64_t *meters)
{
    return (struct cost){meters[METER_TIME], meters[METER_CPU], meters[METER_ALLOC]};
}

static inline void cost_add(struct cost *into, struct cost more)
{
    into->wall_ns += more.wall_ns;
    into->cpu_ns += more.cpu_ns;
    into->alloc_bytes += more.alloc_bytes;
}

/* A gain, which is never below 0. */
static inline struct cost cost_less(struct cost a, struct cost b)
{
    return (struct cost){metric_gain(b.wall_ns, a.wall_ns), metric_gain(b.cpu_ns, a.cpu_ns),
                         metric_gain(b.alloc_bytes, a.alloc_bytes)};
}

/* A running total, which may wrap around. */
static inline struct cost cost_minus(struct cost a, struct cost b)
{
    return (struct cost){a.wall_ns - b.wall_ns, a.cpu_ns - b.cpu_ns, a.alloc_bytes - b.alloc_bytes};
}

/* Lowers what is above `most`. Returns whether anything was. */
static inline bool cost_limit(struct cost *cost, struct cost most)
{
    struct cost excess = cost_less(*cost, most);

    *cost = cost_minus(*cost, excess);
    return excess.wall_ns | excess.cpu_ns | excess.alloc_bytes;
}

/* A wake-up by a thread that worked for the window with that serial, or with 0 beside this one. */
struct wake {
    uint64_t waker;
    uint64_t serial;
    struct shared_awaited *awaited; /* what it passed on: see waits.h */
    uint64_t took_ns;
    bool employed; /* by the thread that it wakes */
};

struct open_call;
struct request;
struct window;

struct call_stack {
    struct open_call *calls; /* outermost first */
    uint32_t count, capacity;
};

struct thread {
    struct thread_key key;
    uint64_t serial; /* unlike its id, never used again */
    char *label;
    bool label_is_name;   /* the OS's name stands in for a label */
    char marker_name[16]; /* the OS's name at its last marker; or empty */
    struct thread_usage usage;
    uint64_t
        sampled_ns; /* the estimates that its METER_CPU lacks; `totals` and readings add them */
    uint64_t noticed_ns; /* by idle.c, if no record of it has had a time */

    struct window *windows; /* open, oldest first */
    uint32_t window_count;
    uint32_t losses;
    struct queue_mark queue;
    uint64_t paired_ns;     /* when a window of its last opened or closed */
    struct cost in_windows; /* a running total of what closed windows have accounted for */

    /* Its work for other threads' windows, which forks.c and jobs.c keep. */
    struct cost totals;    /* at its last record, whose time is `wall_ns` */
    bool runs;             /* since then */
    struct cost accounted; /* the part of those that is inside some window, its own or not */
    struct worker *serves;
    struct worker *rests;     /* by window: those for which it has done a job */
    struct offer *before_job; /* null unless it is in a job */
    struct wake wakes[2];     /* the first and the latest of its present wait */

    struct call_stack calls, pairs; /* which calls.c keeps */

    /* Which requests.c keeps. */
    struct request *requests; /* that it has read and that are open, oldest first */
    uint64_t moving_until_ns;
    uint64_t absorbed;          /* starts that made no window, and whose ends are to come */
    uint64_t absorbed_identity; /* of the last */

    /* The last marker, if its twin may follow. */
    uint64_t twin_identity;
    uint8_t twin_kind;
    bool twin_awaited;
    uint64_t employer; /* the thread that forked it, or offered its latest job */

    UT_hash_handle hh;
};
