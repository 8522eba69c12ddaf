/* What forks.c, fork_list.c and wakes.c share. */
#pragma once

#include "lib/memory.h"
#include "model/window.h"

/* One thread's work for one window. */
struct worker {
    struct window *window;
    struct window *part;   /* as in its claim */
    struct thread *thread; /* null once that has ended */
    struct thread_key key;
    char *label;         /* of a thread that has ended or handed over its place */
    bool rests;          /* its job has ended, and it may get another */
    struct cost from;    /* its thread's totals, as far as they are billed */
    struct cost outside; /* what that had done outside windows by then */
    struct cost billed;
    uint64_t start_ns;
    uint64_t queued_ns;    /* in which a job was on offer that it had yet to begin */
    uint64_t end_ns;       /* when it last stopped, or woke the window's thread; or 0 */
    uint64_t since_serial; /* the last window to open before it began */
    struct slow_children *children;
    struct waits waits;
    struct worker *prev, *next;           /* in the crew */
    struct worker *part_prev, *part_next; /* in that of `part` */
    struct worker *sibling;               /* of the same thread, unless it rests */
    UT_hash_handle hh;                    /* if it does */
};

/* The threads that work for a window. */
struct crew {
    struct worker *live; /* in the order in which they began, so parents come first */
    struct worker *ended;
    size_t ended_count;
    struct worker *heirs; /* of a part: those who will work for it if it outlives the whole */
    uint64_t count;
    struct cost billed;
    struct cost fresh;        /* the part of that which no other window has accounted for */
    uint64_t mvar_ns, stm_ns; /* of the waits of the window's thread, those that they ended */
    uint64_t closed_ns;
    bool incomplete;
};

static inline struct crew *crew_of(struct window *window)
{
    if (!window->crew)
        window->crew = memory_zeroed(1, sizeof(*window->crew));
    return window->crew;
}

/* A thread that runs has gained the time since its last record. */
static inline struct cost totals_at(const struct thread *thread, uint64_t time_ns)
{
    struct cost totals = thread->totals;

    totals.wall_ns += metric_gain(totals.wall_ns, time_ns);
    totals.cpu_ns += thread->runs ? totals.wall_ns - thread->totals.wall_ns : 0;
    return totals;
}

static inline struct worker *worker_for(const struct thread *thread, const struct tag *tag)
{
    struct worker *worker = thread->serves;

    while (worker && worker->window->tag != tag)
        worker = worker->sibling;
    return worker;
}
