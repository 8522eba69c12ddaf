/* The probes at which the collector stops the world and lets it go on. */
#pragma once

#include "ghc/slices.h"
#include "threads.h"

/*
 * The pause began when this OS thread asked the others to stop. If its last Haskell thread ran out
 * of heap and has not run since, that was as it left its slice. A pause of the non-moving
 * collector gets here only as it ends, since an ordinary collection may come between the request
 * and the pause.
 */
static __always_inline void on_ghc_gc_start(struct hit *hit)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *last;
    __u64 start_ns, stopped_ns = process->stopped_ns;

    if (!meters_read(hit)) {
        __sync_fetch_and_add(&process->gaps, 1);
        return;
    }
    start_ns = hit->thread->values[METER_TIME];
    last = worker->overflowed ? ghc_thread_find(hit, worker->overflowed - 1) : NULL;
    if (worker->sync_ns) {
        start_ns = worker->sync_ns;
        stopped_ns = worker->sync_stopped_ns;
        worker->sync_ns = 0;
    } else if (last && last->left_ns == worker->overflowed_ns) {
        start_ns = last->left_ns;
        stopped_ns = last->ready_stopped_ns;
    }
    if (start_ns <= process->gc_ended_ns) {
        start_ns = process->gc_ended_ns;
        stopped_ns = process->gc_stopped_ns;
    }
    worker->paused = ghc_slice_interrupt(hit, 0);
    process->gc_begun_ns = start_ns;
    process->gc_starts_ns[process->gc_count % GC_HISTORY] = start_ns - stopped_ns;
    process->gc_stopped_ns = stopped_ns;
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GC_IN, hit->thread->values, 0, 0);
}

static __always_inline void on_ghc_sync_start(struct hit *hit)
{
    hit->thread->ghc.sync_ns = hit->thread->cost.until_ns;
    hit->thread->ghc.sync_stopped_ns = hit->process->stopped_ns;
}

static __noinline void output_pause(struct hit *hit)
{
    struct {
        struct record record;
        __u64 times_ns[2];
    } pause = {{.kind = RECORD_GC_PAUSE, .value_count = 2, .thread = hit->thread->tid},
               {hit->process->gc_begun_ns, hit->process->gc_ended_ns}};

    if (!output(hit->process, hit->thread->slot, &pause, sizeof(pause)))
        __sync_fetch_and_add(&hit->process->lost_pauses, 1);
}

static __always_inline void on_ghc_gc_end(struct hit *hit)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 paused = worker->paused;

    if (!process->gc_begun_ns)
        return;
    if (!meters_read(hit))
        __sync_fetch_and_add(&process->gaps, 1);
    process->gc_ended_ns = hit->thread->values[METER_TIME];
    process->gc_ns += less(less(process->gc_ended_ns, process->gc_begun_ns),
                           process->stopped_ns - process->gc_stopped_ns);
    process->gc_stopped_ns = process->stopped_ns;
    process->gc_count++;
    if (process->flags & PROCESS_PAUSES)
        output_pause(hit);
    process->gc_begun_ns = 0;
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GC_OUT, hit->thread->values, 0, 0);
    worker->paused = 0;
    if (paused)
        ghc_slice_resume(hit, paused - 1, worker->tso);
}
