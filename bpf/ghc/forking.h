/* How Haskell threads come to work for others, and the progress of one that wakes another. */
#pragma once

#include <perfd/detail.h>

#include "ghc/current.h"
#include "ghc/managers.h"
#include "ghc/owner.h"
#include "ghc/slices.h"

/* "perfd-job", its NUL and "handle", as two words. */
#define JOB_TEXT_FIRST 0x6f6a2d6466726570
#define JOB_TEXT_SECOND 0x656c646e61680062

/* setNumCapabilities forks managers, but what those fork in turn is not its caller's work. */
static __always_inline bool ghc_is_followed(struct hit *hit, __u64 id)
{
    const struct ghc_thread *thread = ghc_thread_find(hit, id);

    /* Without slices, only a marker gives a thread its state. */
    if (!thread)
        return (hit->process->missing_detail & DETAIL_SLICES) &&
               ghc_birth_was_followed(hit->thread->slot, id);
    return is_followed(&thread->following) &&
           (thread->following.marked || thread->role <= ROLE_ORDINARY);
}

static __always_inline bool ghc_runs_followed(struct hit *hit)
{
    return hit->thread->ghc.running && ghc_is_followed(hit, hit->thread->ghc.running - 1);
}

/* The Haskell thread that makes a foreign call on the current task, plus one, if it is followed. */
static __always_inline __u64 ghc_followed_caller(struct hit *hit)
{
    struct ghc_current current;

    if (!(hit->process->missing_detail & DETAIL_SLICES))
        return ghc_runs_followed(hit) ? hit->thread->ghc.running : 0;
    ghc_current_read(hit->process, hit->task, &current);
    return current.tso && ghc_is_followed(hit, current.id) ? current.id + 1 : 0;
}

static __noinline void on_ghc_fork(struct hit *hit, __u64 table, __u64 tso)
{
    struct ghc_view child = {0};
    __u64 parent = hit->thread->ghc.running;
    bool followed;

    if (hit->process->missing_detail & DETAIL_SLICES)
        parent = ghc_read_current(hit, &child, table) ? child.id + 1 : 0;
    followed = parent && ghc_is_followed(hit, parent - 1);
    child.tso = tso;
    if (!ghc_read_tso(hit, &child)) {
        count_lost_fork(hit->process);
        return;
    }
    ghc_birth_note(hit->thread->slot, child.id, followed, hit->thread->cost.until_ns);
    if (followed)
        output_fork(hit, parent - 1, child.id, FROM_HASKELL | TO_HASKELL,
                    hit->thread->cost.until_ns);
}

/*
 * Before a thread's first slice, with the OS thread's meters in the record's values. A bound thread
 * is a call from C. It is a fork of the Haskell thread in whose foreign call that happens, or else
 * takes the place of a forked OS thread. One with markers keeps its place, since its own windows
 * have all of its CPU time.
 */
static __noinline void ghc_follow_call(struct hit *hit, struct ghc_thread *thread,
                                       const struct ghc_view *view)
{
    struct os_thread *os = hit->thread;
    __u64 top = (__u64)os->ghc.depth - 1, now_ns = os->values[METER_TIME];

    barrier_var(top);
    if (top < CALLBACK_DEPTH_MAX) {
        __u64 caller = os->ghc.callbacks[top].caller;

        if (!ghc_is_followed(hit, caller) || !ghc_is_bound(hit, view->tso))
            return;
        thread->following.forked = true;
        output_fork(hit, caller, view->id, FROM_HASKELL | TO_HASKELL, now_ns);
    } else if (os->following.forked && !os->following.marked && ghc_is_bound(hit, view->tso)) {
        thread->following.forked = true;
        os->following.forked = false;
        os->ghc.guest = view->id + 1;
        output_progress(hit, 0, 0);
        output_fork(hit, os->tid, view->id, TO_HASKELL | IN_PLACE, now_ns);
    }
}

/* After the guest's last slice, likewise. */
static __always_inline void ghc_hand_back(struct hit *hit, __u64 id)
{
    struct os_thread *os = hit->thread;

    os->ghc.guest = 0;
    output_fork(hit, id, os->tid, FROM_HASKELL | IN_PLACE, os->values[METER_TIME]);
    os->following.forked = true;
    output_progress(hit, RUNS, 0);
}

/*
 * What the counter lacks of the open nursery block, or less. Only Cmm code calls with Hp in its
 * register. C code has other values there, and one that lies in this block is an object's address,
 * so below Hp. A block whose `free` is above Hp has been closed and counted.
 */
static __noinline __u64 ghc_open_block_bytes(__u64 nursery, __u64 hp)
{
    struct {
        __u64 start, free;
    } block;

    if (bpf_probe_read_user(&block, sizeof(block), (void *)nursery) || hp < block.free ||
        hp - block.start >= GHC_BLOCK_BYTES)
        return 0;
    return hp - block.start;
}

/* The woken thread may close a window on another capability before this slice ends. */
static __always_inline void ghc_output_waking(struct hit *hit, struct ghc_thread *thread,
                                              __u64 capability, __u64 hp, __u64 woken)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_view view = {0};

    if (thread && ghc_read_current(hit, &view, capability + GHC_CAPABILITY_TABLE) &&
        view.id == worker->running - 1) {
        view.alloc_counter -= ghc_open_block_bytes(view.nursery, hp);
        if (less(thread->alloc_counter, view.alloc_counter))
            ghc_credit_alloc(thread, view.alloc_counter);
        worker->progress_alloc = thread->meters[METER_ALLOC];
    }
    if (meters_read(hit))
        output_progress(hit, OF_HASKELL | RUNS, woken);
}

/*
 * For a traceMarker# whose record is ready but for its text. Returns whether it was a job's: the
 * Perfmark module puts a handle and an action behind one constant text.
 */
static __noinline bool ghc_output_job(struct hit *hit, struct ghc_thread *thread, __u64 text)
{
    __u64 words[4];

    if (bpf_probe_read_user(words, sizeof(words), (void *)text) || words[0] != JOB_TEXT_FIRST ||
        words[1] != JOB_TEXT_SECOND || words[3] > JOB_END)
        return false;
    output_job(hit, &thread->following, METER_COUNTERS,
               (struct job_hit){words[2], words[3], THREAD_HASKELL});
    hit->thread->ghc.sends_progress = sends_progress(&thread->following);
    return true;
}
