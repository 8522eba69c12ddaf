/*
 * Which threads work for which windows of other threads. A thread works for at most one window of
 * each tag, and for none whose tag it has open itself, so no row is billed twice for any work.
 */
#pragma once

#include "model/window.h"

/* A window that a thread cannot work for because of these has no figures with forks. */
#define THREAD_SERVED_MAX 16       /* windows that one thread works for: the outermost */
#define PROCESS_WORKERS_MAX 262144 /* pairs of a live thread and a window */

/* A window that a thread passes on to those who work for it. */
struct claim {
    struct window *window;
    struct window *part; /* the nearest open one that is a part of it; or null */
    uint64_t offered_ns; /* if it comes with a job; or 0 */
};

/* Those that it works for, then the innermost of each tag that it has open. Returns how many. */
size_t forks_claims(struct thread *thread, struct claim claims[THREAD_SERVED_MAX],
                    bool others_only);

/* Says that some work for the window goes unbilled, so that it has no figures with forks. */
void forks_spoil(struct window *window);

/* The thread works for the claim from its present totals on. Either window may be null. */
void forks_join(struct model *model, struct thread *thread, struct claim claim);

/* It stops working for others. If it `rests`, it is not counted again when it comes back. */
void forks_leave(struct model *model, struct thread *thread, bool rests);

/* Takes the values of a RECORD_FORK. */
void forks_take_fork(struct model *model, uint64_t parent, const uint64_t *values);

/* For a new window of a thread that works for others. Sets `part` and `parent`. */
void forks_window_opened(struct window *window);

/* Adds the figures with forks to those of a window that closes, or takes them out if unknown. */
void forks_measure(struct model *model, struct window *window, const struct reading *end,
                   struct measurement *measured);

/* Tells the windows that its thread works for of one that closed inside `outer`, or in none. */
void forks_add_child(const struct thread *thread, const struct window *outer,
                     const struct slow_child *child);

/* Ends the work for a window that has a crew, or passes it on to the window that succeeds it. */
void forks_disband(struct model *model, struct window *window, bool measured);

/* Ends the work for all windows, which are about to be given up on. */
void forks_clear(struct model *model);

/* The windows that a thread works for, outermost first. */
void forks_visit_served(const struct thread *thread,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context);

/* The live threads that work for a window. */
void forks_visit_workers(const struct crew *crew,
                         void (*visit)(void *context, struct thread_key thread), void *context);
