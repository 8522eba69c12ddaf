/*
 * With PROCESS_SLICES: whether an OS thread is the runtime's. Names do not tell, since a thread
 * inherits its creator's, and one that only helps the collector hits no probe. But each has a
 * thread-local pointer to a Task, whose first word is its pthread_t.
 */
#pragma once

#include "ghc/memory.h"
#include "ghc/processor.h"

#define LOCAL_WORDS_SEARCHED 128
#define LIST_NODE_BYTES 16
#define TSO_BOUND_AFTER_ID 16 /* bytes, in every GHC */

/* The C library's own block can start with its address too. */
static __always_inline bool ghc_is_own_task(__u64 base, __u64 task)
{
    __u64 id;

    return !is_own_pthread(base, task) && read_word(task, &id) && is_own_pthread(base, id);
}

static __always_inline bool ghc_is_task_pointer(__u64 base, __u64 distance)
{
    __u64 at = task_pointer_at(base, distance), task, id;

    /* In the C library's list of threads, a neighbour's first word leads back to this node. */
    return read_word(at, &task) && !is_own_pthread(base, task) && read_word(task, &id) &&
           is_own_pthread(base, id) && at - id >= LIST_NODE_BYTES;
}

/* Global, so that the verifier checks it once. Returns how far from the base it is, or 0. */
__noinline int ghc_find_task_pointer(__u64 base)
{
    for (__u32 word = 1; word <= LOCAL_WORDS_SEARCHED; word++) {
        if (ghc_is_task_pointer(base, 8 * word))
            return 8 * word;
    }
    return 0;
}

/* At a probe that only the runtime's threads reach. The non-threaded runtime has no such pointer.
 */
static __always_inline void ghc_owner_note(struct hit *hit)
{
    struct process_state *process = hit->process;

    hit->thread->ghc.owner = OWNER_RUNTIME;
    if (process->task_pointer_epoch != hit->thread->epoch) {
        process->task_pointer_distance = ghc_find_task_pointer(thread_base(hit->task));
        process->task_pointer_epoch = hit->thread->epoch;
    }
}

static __always_inline bool ghc_is_bound(const struct hit *hit, __u64 tso)
{
    __u64 bound;

    return read_word(tso + hit->process->layout.tso_id + TSO_BOUND_AFTER_ID, &bound) && bound;
}

/* When a bound thread finishes, its OS thread goes back to the C code that called Haskell. */
static __always_inline void ghc_owner_finish(struct hit *hit, __u64 tso)
{
    if (!hit->thread->ghc.depth && ghc_is_bound(hit, tso))
        hit->thread->ghc.owner = OWNER_PROGRAM;
}

/* Of the current task. */
static __always_inline enum thread_owner ghc_owner_read(const struct hit *hit)
{
    const struct process_state *process = hit->process;

    if (process->task_pointer_epoch == process->epoch && process->task_pointer_distance &&
        ghc_is_task_pointer(thread_base(hit->task), process->task_pointer_distance))
        return OWNER_RUNTIME;
    return OWNER_UNKNOWN;
}
