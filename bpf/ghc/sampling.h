/*
 * CPU time without the probes on slices. A timer on each CPU finds the Haskell thread that runs
 * there, and perfd credits it with one period. The collector and the scheduler run no such thread.
 */
#pragma once

#include "ghc/current.h"
#include "ghc/eras.h"
#include "ghc/slices.h"
#include "threads.h"

/* Of the current task, without a full reading of its meters. The kernel's own can be a tick old. */
static __always_inline __u64 ghc_cpu_about_ns(const struct hit *hit, __u64 now_ns)
{
    const struct os_meters *meters = &hit->thread->meters;

    return lesser(meters->cpu_ns + less(now_ns, meters->time_ns),
                  hit->task->se.sum_exec_runtime + meters->cpu_offset_ns + TICK_NS_MAX);
}

/* Ends the OS thread's slice, whose end no probe will see, and forgets what it was inside. */
static __noinline void ghc_slice_abandon(struct hit *hit)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 now_ns = bpf_ktime_get_ns(), running = worker->running;
    struct ghc_thread *thread = running ? ghc_thread_find(hit, running - 1) : NULL;

    worker->running = worker->paused = worker->overflowed = worker->guest = worker->depth = 0;
    worker->sends_progress = false;
    if (!thread)
        return;
    thread->meters[METER_CPU] += less(ghc_cpu_about_ns(hit, now_ns), worker->base[METER_CPU]);
    thread->worker_tid = 0;
    if (sends_progress(&thread->following)) {
        struct {
            struct record record;
            __u64 values[PROGRESS_VALUES];
        } progress = {
            {.kind = RECORD_PROGRESS, .value_count = PROGRESS_VALUES, .thread = running - 1},
            {[PROGRESS_TIME] = now_ns,
             [PROGRESS_KIND] = THREAD_HASKELL,
             [PROGRESS_CPU] = thread->meters[METER_CPU],
             [PROGRESS_ALLOC] = thread->meters[METER_ALLOC]}};

        output_followed(hit, &progress, sizeof(progress));
    }
}

/* As the OS thread leaves its CPU, and at the timer. Returns whether it ended a slice. */
static __always_inline bool ghc_leave_stale_slice(struct hit *hit)
{
    if (!hit->thread->ghc.running || hit->thread->cost.in_probe || !ghc_lacks_slices(hit->process))
        return false;
    ghc_slice_abandon(hit);
    return true;
}

/* Before any handler. Returns false if the hit is of probes that are going or have yet to count. */
static __always_inline bool ghc_enter_era(struct hit *hit, bool needs_slices)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    __u32 era = READ_ONCE(hit->process->slice_era);

    if (worker->slice_era != era || ((era & 1) && worker->running)) {
        ghc_slice_abandon(hit);
        worker->slice_era = era;
    }
    return !needs_slices || !(era & 1);
}

/* The time of a marker without slices. It lies in that era, by which perfd knows such a marker. */
static __always_inline __u64 ghc_unsliced_time(const struct hit *hit)
{
    __u64 now_ns = bpf_ktime_get_ns();

    return ghc_lacks_slices(hit->process) ? now_ns : hit->thread->cost.until_ns;
}

/* The thread in whose foreign call the current one is a callback, plus one; or 0. */
static __always_inline __u64 ghc_caller_of(const struct hit *hit, const struct ghc_current *current)
{
    const struct ghc_layout *layout = &hit->process->layout;
    __u64 tso, id;

    if (!current->outer_call || !ghc_is_bound(hit, current->tso))
        return 0;
    tso = ghc_word(current->outer_call + __builtin_offsetof(struct ghc_call, suspended_tso));
    if (!ghc_is_tso(tso, true) || !read_word(tso + layout->tso_id, &id))
        return 0;
    return (layout->tso_id_bytes == 4 ? (__u32)id : id) + 1;
}

static __always_inline void on_ghc_tick(void)
{
    struct hit hit = {.task = bpf_get_current_task_btf()};
    struct sample_record sample = {.values[SAMPLE_CPU] = sample_period_ns};
    struct ghc_current current;
    __u32 slot;
    struct process_state *process = process_of_task(hit.task, &slot);

    if (!process || !process->epoch || !ghc_lacks_slices(process))
        return;
    /* What the interrupt costs cannot be seen from inside it, so it has the price of a hit. */
    spend(process, slot, 0, process->hit_ns[false]);
    if (thread_find(&hit)) {
        if (hit.thread->meters.skipped && !hit.thread->cost.in_probe)
            meters_mend(&hit);
        hit.thread->ghc.sampled_era = process->slice_era;
        hit.thread->ghc.sampled_cpu_ns = ghc_cpu_about_ns(&hit, bpf_ktime_get_ns());
        if (ghc_leave_stale_slice(&hit))
            return;
    }
    hit.process = process;
    ghc_current_read(process, hit.task, &current);
    if (!current.tso)
        return;
    sample.values[SAMPLE_CALLER] = ghc_caller_of(&hit, &current);
    ghc_output_sample(process, slot, current.id, &sample);
}
