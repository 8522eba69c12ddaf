/*
 * A Haskell thread's meters. While it runs, it gains what its OS thread gains. The time between
 * its slices is blocked, stopped for the collector, or else waiting for a capability.
 */
#pragma once

#include "ghc_memory.h"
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
        return NULL;
    }
    thread->alloc_counter = view->alloc_counter;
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

struct meter_values {
    __u64 at[METER_MAX];
};

/* Gives `thread`, if any, what the OS thread gained since `worker` last saw it. */
__noinline int ghc_credit(struct ghc_thread *thread, struct ghc_worker *worker,
                          const struct meter_values *now, __u32 counter_count)
{
    if (!worker || !now)
        return 0;
    if (thread) {
        /* Inside a slice, an OS thread sleeps in foreign calls and little else. */
        thread->meters[METER_BLOCKED_FOREIGN] +=
            now->at[METER_BLOCKED] - worker->base[METER_BLOCKED];
        for (__u32 i = METER_CPU; i < METERS_OF_OS_THREAD; i++)
            thread->meters[i] += now->at[i] - worker->base[i];
    }
    for (__u32 i = METER_CPU; i < METERS_OF_OS_THREAD; i++)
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
               hit->process->counter_count);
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
    thread->ready_ns = now_ns;
}

/* Splits the time since the thread's last slice. */
__noinline int ghc_credit_absence(const struct process_state *process, struct ghc_thread *thread,
                                  __u64 now_ns)
{
    __u64 ready_ns, blocked_ns, reason, gc_ns;

    if (!process || !thread || !thread->left_ns)
        return 0;
    ready_ns = thread->ready_ns && thread->ready_ns < now_ns ? thread->ready_ns : now_ns;
    blocked_ns = less(ready_ns, thread->left_ns);
    reason = (__u64)thread->blocked_meter - METER_BLOCKED_MVAR;
    barrier_var(reason);
    if (reason <= METER_BLOCKED_OTHER - METER_BLOCKED_MVAR) {
        thread->meters[METER_BLOCKED] += blocked_ns;
        thread->meters[METER_BLOCKED_MVAR + reason] += blocked_ns;
    }

    gc_ns = process->gc_ns - thread->ready_gc_ns;
    /* A pause is dated back to its request, when this thread may still have been running. */
    if (process->gc_count - thread->ready_gc_count <= GC_HISTORY)
        gc_ns =
            less(gc_ns, less(ready_ns, process->gc_starts_ns[thread->ready_gc_count % GC_HISTORY]));
    thread->meters[METER_GC] += gc_ns < now_ns - ready_ns ? gc_ns : now_ns - ready_ns;
    thread->left_ns = 0;
    return 0;
}

/* These two need the OS thread's meters in the record's values. */
static __noinline void ghc_slice_open(struct hit *hit, struct ghc_thread *thread, __u64 id,
                                      __u64 tso)
{
    struct ghc_worker *worker = &hit->thread->ghc;

    ghc_note_worker(hit, thread);
    ghc_credit_absence(hit->process, thread, hit->thread->values[METER_TIME]);
    ghc_advance(hit, NULL);
    worker->running = id + 1;
    worker->tso = tso;
    worker->base_alloc = thread->meters[METER_ALLOC];
    worker->overflowed = 0;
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
    thread->blocked_meter = blocked_meter;
    thread->ready_ns = 0;
    if (!blocked_meter)
        ghc_mark_ready(hit->process, thread, now_ns);
    thread->left_ns = now_ns;
    if (hit->process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GHC_OUT, hit->thread->values, worker->running - 1,
                     thread->meters[METER_ALLOC] - worker->base_alloc);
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
        thread->losses += thread->slices != 0;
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
