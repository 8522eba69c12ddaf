/*
 * A Haskell thread's meters. While it runs, it gains what its OS thread gains. The time between
 * its slices is blocked, paused for the collector, or else waiting for a capability. A stop of the
 * whole process counts as blocked.
 */
#pragma once

#include "forks.h"
#include "ghc/births.h"
#include "ghc/eras.h"
#include "ghc/lag.h"
#include "ghc/memory.h"
#include "meters.h"
#include "output.h"

static const struct ghc_thread new_ghc_thread;

static __always_inline struct ghc_thread *ghc_thread_find(struct hit *hit, __u64 id)
{
    __u32 slot = hit->thread->slot;
    void *threads = bpf_map_lookup_elem(&ghc_threads, &slot);

    return threads ? bpf_map_lookup_elem(threads, &id) : NULL;
}

/* Sends the label in a byte array. The record's values are overwritten. */
static __always_inline void ghc_output_label_array(struct hit *hit, __u64 id, __u64 array)
{
    __u64 at = array + hit->process->layout.array_length, length;

    if (read_word(at, &length))
        output_label(hit, RECORD_GHC_LABEL, id, at + 8,
                     length < RECORD_TEXT_MAX ? length + 1 : RECORD_TEXT_MAX);
}

/* Finds the thread or adds it. Adding overwrites the record's values. */
static __noinline struct ghc_thread *ghc_thread_get(struct hit *hit, const struct ghc_view *view)
{
    __u32 slot = hit->thread->slot, label_offset = hit->process->layout.tso_label;
    void *threads = bpf_map_lookup_elem(&ghc_threads, &slot);
    struct ghc_thread *thread;
    __u64 id = view->id, label;

    if (!threads)
        return NULL;
    thread = bpf_map_lookup_elem(threads, &id);
    if (thread && thread->slice_era != hit->process->slice_era)
        ghc_thread_renew(hit, thread, view);
    if (thread)
        return thread;
    if (!ghc_is_tso(view->tso, true)) {
        __sync_fetch_and_add(&hit->process->layout_errors, 1);
        return NULL;
    }
    bpf_map_update_elem(threads, &id, &new_ghc_thread, BPF_NOEXIST);
    thread = bpf_map_lookup_elem(threads, &id);
    if (!thread) {
        __sync_fetch_and_add(&hit->process->lost_records, 1);
        if (ghc_birth_was_followed(slot, id))
            count_lost_fork(hit->process);
        return NULL;
    }
    thread->following.forked = ghc_birth_was_followed(slot, id);
    thread->meters[METER_QUEUE_BASE] = ghc_birth_ns(slot, id, hit->process->epoch_ns);
    thread->alloc_counter = view->alloc_counter;
    thread->slice_era = hit->process->slice_era;
    thread->losses = hit->process->first_losses;
    if (label_offset && read_word(view->tso + label_offset, &label) && label)
        ghc_output_label_array(hit, id, label);
    return thread;
}

/* A counter that rose was reset by the runtime, between slices. */
static __always_inline void ghc_credit_alloc(struct ghc_thread *thread, __s64 alloc_counter)
{
    thread->meters[METER_ALLOC] += less(thread->alloc_counter, alloc_counter);
    thread->alloc_counter = alloc_counter;
}

/* The thread has queued for all of the time after `since_ns` that its meters have yet to gain. */
static __always_inline void ghc_begin_queue(struct ghc_thread *thread, __u64 since_ns)
{
    thread->meters[METER_QUEUE_BASE] =
        since_ns - thread->meters[METER_CPU] - thread->meters[METER_BLOCKED];
}

struct meter_values {
    __u64 at[METER_MAX];
};

/* Gives `thread`, if any, what the OS thread gained since `worker` last saw it. */
__noinline int ghc_credit(struct ghc_thread *thread, struct ghc_worker *worker,
                          const struct meter_values *now, __u32 counter_count, __u64 stopped_ns)
{
    if (!worker || !now)
        return 0;
    if (thread) {
        __u64 blocked_ns = now->at[METER_BLOCKED] - worker->base[METER_BLOCKED];
        __u64 in_stops_ns = lesser(stopped_ns - worker->base_stopped_ns, less(blocked_ns, 0));

        /* Inside a slice, an OS thread sleeps in stops, in foreign calls and little else. */
        thread->meters[METER_BLOCKED_OTHER] += in_stops_ns;
        thread->meters[METER_BLOCKED_FOREIGN] += blocked_ns - in_stops_ns;
        for (__u32 i = METER_CPU; i < METERS_OF_OS_THREAD; i++)
            thread->meters[i] += now->at[i] - worker->base[i];
        /* The OS thread has been woken, and so has this one. */
        if (now->at[METER_QUEUE_BASE] != worker->base[METER_QUEUE_BASE])
            ghc_begin_queue(thread, now->at[METER_QUEUE_BASE] + now->at[METER_CPU] +
                                        now->at[METER_BLOCKED]);
    }
    worker->base_stopped_ns = stopped_ns;
    for (__u32 i = METER_QUEUE_BASE; i < METERS_OF_OS_THREAD; i++)
        worker->base[i] = now->at[i];
    for (__u32 i = METER_COUNTERS; i < METER_MAX && i < METER_COUNTERS + 2 * counter_count; i++) {
        if (thread)
            thread->meters[i] += now->at[i] - worker->base[i];
        worker->base[i] = now->at[i];
    }
    return 0;
}

static __always_inline void ghc_advance(struct hit *hit, struct ghc_thread *thread)
{
    ghc_credit(thread, &hit->thread->ghc, (struct meter_values *)hit->thread->values,
               hit->process->counter_count, hit->process->stopped_ns);
}

/* Lets perfd add what the thread has used since, by asking the kernel about its OS thread. */
static __always_inline void ghc_note_worker(struct hit *hit, struct ghc_thread *thread)
{
    thread->worker_cpu_ns = hit->thread->values[METER_CPU] - hit->thread->meters.cpu_offset_ns;
    thread->worker_tid = hit->thread->tid;
}

static __always_inline void ghc_mark_ready(const struct process_state *process,
                                           struct ghc_thread *thread, __u64 now_ns)
{
    thread->ready_gc_ns = process->gc_ns;
    thread->ready_gc_count = process->gc_count;
    thread->ready_stopped_ns = process->stopped_ns;
    thread->ready_ns = now_ns;
}

/* Splits the time since the thread's last slice. */
__noinline int ghc_credit_absence(const struct process_state *process, struct ghc_thread *thread,
                                  __u64 now_ns)
{
    __u64 ready_ns, blocked_ns, reason, gc_ns, stopped_ns;

    if (!process || !thread || !thread->left_ns)
        return 0;
    ready_ns = thread->ready_ns && thread->ready_ns < now_ns ? thread->ready_ns : now_ns;
    blocked_ns = less(ready_ns - thread->wait.held_ns, thread->left_ns);
    thread->meters[METER_GC] += thread->wait.held_ns;
    reason = (__u64)thread->blocked_meter - METER_FIRST_WAIT;
    barrier_var(reason);
    if (reason < WAIT_CAUSES) {
        ghc_begin_queue(thread, thread->left_ns);
        /* The non-threaded runtime's scheduler ends waits for the clock and for I/O unseen. */
        if (!thread->ready_ns && thread->blocked_meter != METER_BLOCKED_FOREIGN)
            thread->meters[METER_QUEUE_BASE] = 0;
        thread->meters[METER_BLOCKED] += blocked_ns;
        thread->meters[METER_FIRST_WAIT + reason] += blocked_ns;
    }

    stopped_ns = lesser(process->stopped_ns - thread->ready_stopped_ns, now_ns - ready_ns);
    thread->meters[METER_BLOCKED] += stopped_ns;
    thread->meters[METER_BLOCKED_OTHER] += stopped_ns;

    gc_ns = process->gc_ns - thread->ready_gc_ns;
    /* A pause is dated back to its request, when this thread may still have been running. */
    if (process->gc_count - thread->ready_gc_count <= GC_HISTORY)
        gc_ns = less(gc_ns, less(ready_ns - thread->ready_stopped_ns,
                                 process->gc_starts_ns[thread->ready_gc_count % GC_HISTORY]));
    thread->meters[METER_GC] += lesser(gc_ns, now_ns - ready_ns - stopped_ns);
    thread->left_ns = 0;
    return 0;
}

/* In the thread's slice, once its meters have caught up with the record's values. */
static __always_inline void ghc_note_progress(struct hit *hit, const struct ghc_thread *thread)
{
    struct ghc_worker *worker = &hit->thread->ghc;

    worker->progress_offset_ns = thread->meters[METER_CPU] - worker->base[METER_CPU];
    worker->progress_alloc = thread->meters[METER_ALLOC];
    barrier();
    worker->sends_progress = sends_progress(&thread->following);
}

/* Should this OS thread go on to collect, the pause has begun at `now_ns`. */
static __always_inline void ghc_sync_begin(struct hit *hit, __u64 now_ns)
{
    hit->thread->ghc.sync_ns = now_ns;
    hit->thread->ghc.sync_stopped_ns = hit->process->stopped_ns;
    hit->thread->ghc.sync_changes = hit->process->detail_changes;
}

/* As a slice opens. A thread that was out of heap may have got more without a collection. */
static __always_inline void ghc_sync_cancel(struct hit *hit, const struct ghc_thread *thread)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 begun_ns = READ_ONCE(hit->process->gc_begun_ns);

    if (begun_ns && (begun_ns == worker->sync_ns || begun_ns == thread->left_ns))
        hit->process->gc_begun_ns = 0;
    worker->overflowed = worker->sync_ns = 0;
}

/* These two need the OS thread's meters in the record's values. */
static __noinline void ghc_slice_open(struct hit *hit, struct ghc_thread *thread, __u64 id,
                                      __u64 tso)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *waker = NULL;

    ghc_sync_cancel(hit, thread);
    thread->renewed = worker->sampled_era = 0;
    if (thread->lag.waker && thread->lag.ready_tid != hit->thread->tid)
        waker = ghc_thread_find(hit, thread->lag.waker - 1);
    ghc_lag_run(hit->thread, waker, thread, hit->thread->values[METER_TIME]);
    ghc_note_worker(hit, thread);
    /* A manager that queues is awake. What it learns in one slice it may pass on in the next. */
    if (thread->left_ns) {
        struct pause_mark left = {thread->left_ns, thread->ready_gc_ns};

        worker->awake = thread->awake.time_ns ? thread->awake : left;
        thread->awake = left;
    }
    ghc_credit_absence(hit->process, thread, hit->thread->values[METER_TIME]);
    thread->wait = (struct ghc_wait){0};
    thread->target.kind = thread->target.name_bytes = thread->target.port = 0;
    ghc_advance(hit, NULL);
    WRITE_ONCE(worker->sends_progress, false);
    WRITE_ONCE(worker->running, id + 1);
    worker->tso = tso;
    worker->base_alloc = thread->meters[METER_ALLOC];
    ghc_note_progress(hit, thread);
    if (worker->sends_progress)
        output_progress(hit, OF_HASKELL | RUNS, 0);
    if (hit->process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GHC_IN, hit->thread->values, id, 0);
}

/* `blocked_meter` is 0 if the thread can go on. */
static __noinline void ghc_slice_close(struct hit *hit, struct ghc_thread *thread,
                                       __u32 blocked_meter)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 now_ns = hit->thread->values[METER_TIME];

    ghc_note_worker(hit, thread);
    ghc_advance(hit, thread);
    ghc_lag_ready(hit->thread, thread, now_ns);
    if (worker->awake.time_ns > thread->awake.time_ns)
        thread->awake = worker->awake;
    thread->blocked_meter = blocked_meter;
    thread->wait.gc_ns = hit->process->gc_ns;
    ghc_mark_ready(hit->process, thread, blocked_meter ? 0 : now_ns);
    thread->left_ns = now_ns;
    if (hit->process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GHC_OUT, hit->thread->values, worker->running - 1,
                     thread->meters[METER_ALLOC] - worker->base_alloc);
    if (worker->sends_progress) {
        worker->sends_progress = false;
        worker->progress_alloc = thread->meters[METER_ALLOC];
        output_progress(hit, OF_HASKELL, 0);
    }
    worker->running = 0;
}

/*
 * For a probe in the middle of a slice. One that began unseen starts now, and if the thread has
 * had others, its totals have a hole.
 */
static __always_inline void ghc_slice_join(struct hit *hit, struct ghc_thread *thread,
                                           const struct ghc_view *view)
{
    if (hit->thread->ghc.running != view->id + 1) {
        bool has_hole = thread->slices && !thread->renewed;

        ghc_credit_since_sample(hit, view->id);
        thread->losses += has_hole;
        if (has_hole && sends_progress(&thread->following))
            count_lost_fork(hit->process);
        thread->slices++;
        thread->left_ns = 0;
        ghc_slice_open(hit, thread, view->id, view->tso);
    }
    hit->thread->ghc.tso = view->tso;
}

/* Interrupts the running thread, which is in a foreign call. Returns its id plus one, or 0. */
static __noinline __u64 ghc_slice_interrupt(struct hit *hit, __u32 blocked_meter)
{
    struct ghc_view view = {.tso = hit->thread->ghc.tso};
    __u64 running = hit->thread->ghc.running;
    struct ghc_thread *thread = running ? ghc_thread_find(hit, running - 1) : NULL;

    if (!thread)
        return 0;
    /* A program exits from a foreign call, so this is the last sight of its allocation. */
    if (ghc_is_tso(view.tso, false) && ghc_read_tso(hit, &view) && view.id == running - 1 &&
        less(thread->alloc_counter, view.alloc_counter))
        ghc_credit_alloc(thread, view.alloc_counter);
    ghc_slice_close(hit, thread, blocked_meter);
    return running;
}

static __always_inline void ghc_slice_resume(struct hit *hit, __u64 id, __u64 tso)
{
    struct ghc_thread *thread = ghc_thread_find(hit, id);

    if (thread)
        ghc_slice_open(hit, thread, id, tso);
}
