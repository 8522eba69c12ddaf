/*
 * The collector's pauses. One lasts from the moment when an OS thread asks the others to stop,
 * which is mostly the end of its last slice, until that OS thread has collected. A request can come
 * to nothing, so it stays with its OS thread until then.
 */
#pragma once

#include "ghc/slices.h"
#include "threads.h"

/* A thread in performGC is in its slice, which the collection interrupts. */
static __noinline void on_ghc_gc_request(struct hit *hit)
{
    struct ghc_worker *worker = &hit->thread->ghc;

    if (!meters_read(hit)) {
        __sync_fetch_and_add(&hit->process->gaps, 1);
        return;
    }
    worker->paused = ghc_slice_interrupt(hit, 0);
    ghc_sync_begin(hit, hit->thread->values[METER_TIME]);
    hit->process->gc_begun_ns = worker->sync_ns;
}

/* It may or may not follow a request that was seen. */
static __always_inline void on_ghc_gc_start(struct hit *hit)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *last =
        worker->overflowed ? ghc_thread_find(hit, worker->overflowed - 1) : NULL;

    if (worker->sync_changes != process->detail_changes ||
        !(worker->paused || (last && last->left_ns == worker->sync_ns)))
        on_ghc_gc_request(hit);
    process->gc_begun_ns =
        worker->sync_ns > process->gc_ended_ns ? worker->sync_ns : process->gc_ended_ns;
    if ((process->flags & PROCESS_SLICES) && meters_read(hit))
        output_slice(hit, RECORD_GC_IN, hit->thread->values, 0, 0);
}

/* performGC returns without collecting if another OS thread does. Its slice has then gone on. */
static __always_inline void ghc_pause_mend(struct hit *hit)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 paused = worker->paused;
    struct ghc_thread *thread;

    if (!paused || hit->process->gc_ended_ns < worker->sync_ns)
        return;
    worker->paused = 0;
    thread = ghc_thread_find(hit, paused - 1);
    if (!thread || worker->sync_changes != hit->process->detail_changes || !meters_read(hit))
        return;
    thread->left_ns = 0;
    ghc_advance(hit, thread);
    ghc_slice_open(hit, thread, paused - 1, worker->tso);
}

/* At stat_endGC. Returns whether the collection took in the oldest generation. */
static __noinline bool ghc_note_major(struct hit *hit, const struct registers *registers)
{
    struct process_state *process = hit->process;
    __u64 address = process->gc_mode.address;
    struct ghc_gc_mode mode;

    if (!address || (process->gc_mode.is_indirect && !read_word(address, &address)) ||
        bpf_probe_read_user(&mode, sizeof(mode), (void *)(address + process->gc_mode.offset)) ||
        ghc_generation(registers) + 1 != mode.generations)
        return false;
    if (!mode.is_nonmoving) {
        WRITE_ONCE(process->live_bytes, ghc_live_words(registers) * sizeof(__u64));
        WRITE_ONCE(process->live_ns, bpf_ktime_get_ns());
    }
    return true;
}

static __noinline void output_pause(struct hit *hit, __u64 length_ns, bool is_major)
{
    struct {
        struct record record;
        __u64 values[PAUSE_VALUES];
    } pause = {{.kind = RECORD_GC_PAUSE, .value_count = PAUSE_VALUES, .thread = hit->thread->tid},
               {hit->process->gc_begun_ns, hit->process->gc_ended_ns, length_ns, is_major}};

    if (!output_within(hit->process, hit->thread->slot, &pause, sizeof(pause), SHARE_DETAIL))
        __sync_fetch_and_add(&hit->process->lost_pauses, 1);
}

/* Another pause may have come between the request and this one. */
static __always_inline void on_ghc_gc_end(struct hit *hit, bool is_major)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 paused = worker->paused, start_ns = worker->sync_ns;
    __u64 stopped_ns = worker->sync_stopped_ns, length_ns;

    worker->paused = worker->sync_ns = 0;
    if (!start_ns || worker->sync_changes != process->detail_changes) {
        process->gc_begun_ns = 0;
        return;
    }
    if (start_ns <= process->gc_ended_ns) {
        start_ns = process->gc_ended_ns;
        stopped_ns = process->gc_stopped_ns;
    }
    if (!meters_read(hit))
        __sync_fetch_and_add(&process->gaps, 1);
    process->gc_begun_ns = start_ns;
    process->gc_starts_ns[process->gc_count % GC_HISTORY] = start_ns - stopped_ns;
    process->gc_ended_ns = hit->thread->values[METER_TIME];
    length_ns = less(less(process->gc_ended_ns, start_ns), process->stopped_ns - stopped_ns);
    process->gc_ns += length_ns;
    process->gc_stopped_ns = process->stopped_ns;
    process->gc_count++;
    output_pause(hit, length_ns, is_major);
    process->gc_begun_ns = 0;
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GC_OUT, hit->thread->values, 0, 0);
    if (paused)
        ghc_slice_resume(hit, paused - 1, worker->tso);
}
