/* An open window, as pairing.c and forks.c share it. */
#pragma once

#include "model/connections.h"
#include "model/state.h"

#define WINDOW_OF_REQUEST 1 /* an instance that no marker without a number has */

struct window_name {
    uint64_t identity; /* of the tag's text, since the overflow tag stands for many */
    uint64_t instance;
};

struct window {
    struct window_name name;
    uint64_t serial;
    bool numbered;
    bool part;    /* of a window with its tag that its thread works for, so it does not count */
    bool resumed; /* it was such a part, and `start` has only the meters of a struct cost */
    enum window_fate fate; /* set as it is given up on */
    struct tag *tag;
    const struct tag *row_tag; /* the same, unless a request's status has decided otherwise */
    struct request *request;   /* null for a marker's */
    struct thread *thread;     /* null once that has ended, or if the request is shared */
    struct thread_key opener;
    char *opener_label; /* only then */
    uint64_t loss_era;
    uint64_t log_position;
    uint64_t queued_ns;
    struct cost in_windows; /* the thread's, less what windows inside this one added since */
    struct cost shared;     /* with an older window that closed during this one */
    struct cost outside;    /* what its thread had done outside windows by its start */
    struct slow_children *children; /* made for the first one, and kept when this is spare */
    struct crew *crew;              /* null until a thread works for it */
    struct waits waits;             /* of its own thread */
    struct window_parent parent;
    struct virtual_time virtual_start;
    struct window *prev, *next;
    struct window *older, *newer;
    UT_hash_handle hh;
    struct reading start;
};

/* A request's window opens as it arrives, which is before `start` was read. */
static inline uint64_t window_start_ns(const struct window *window)
{
    return window->start.meters[METER_TIME] - (window->request ? window->request->early_ns : 0);
}

static inline struct window_view window_view_of(const struct window *window)
{
    return (struct window_view){window->serial,
                                window->row_tag,
                                (window->request ? window->request->new_route : NULL)
                                    ?: window->tag->text,
                                window->opener,
                                window->thread ? window->thread->label : window->opener_label,
                                window_start_ns(window),
                                window->fate,
                                window->resumed,
                                window->request && window->request->overlaps,
                                window->parent,
                                window->crew};
}

/* The next older window of its thread, or null. */
static inline struct window *window_before(const struct window *window)
{
    return window == window->thread->windows ? NULL : window->prev;
}

static inline struct window *window_innermost(const struct thread *thread)
{
    return thread->windows ? thread->windows->prev : NULL;
}

static inline bool window_spans_loss(const struct model *model, const struct window *window)
{
    return model->losing || window->loss_era != model->loss_era;
}
