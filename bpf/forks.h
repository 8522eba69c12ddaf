/* The records of forks and of their progress, which records.h describes. */
#pragma once

#include "output.h"

static __always_inline bool is_followed(const struct following *following)
{
    return following->marked || following->forked;
}

static __always_inline bool sends_progress(const struct following *following)
{
    return following->forked || following->in_job;
}

static __always_inline void count_lost_fork(struct process_state *process)
{
    __sync_fetch_and_add(&process->lost_forks, 1);
}

static __always_inline void output_followed(struct hit *hit, void *record, __u64 bytes)
{
    if (!output_within(hit->process, hit->thread->slot, record, bytes, SHARE_DETAIL))
        count_lost_fork(hit->process);
}

enum fork_way {
    FROM_HASKELL = 1 << 0,
    TO_HASKELL = 1 << 1,
    IN_PLACE = 1 << 2,
};

/* A child that gets its place back is this OS thread, with its meters in the record's values. */
static __noinline void output_fork(struct hit *hit, __u64 parent, __u64 child, __u32 way,
                                   __u64 now_ns)
{
    struct {
        struct record record;
        __u64 values[FORK_VALUES];
    } fork = {
        {.kind = RECORD_FORK, .value_count = FORK_VALUES, .thread = parent},
        {[FORK_TIME] = now_ns,
         [FORK_PARENT_KIND] = way & FROM_HASKELL ? THREAD_HASKELL : THREAD_OS,
         [FORK_CHILD] = child,
         [FORK_CHILD_KIND] = way & TO_HASKELL ? THREAD_HASKELL : THREAD_OS,
         [FORK_IN_PLACE] = (way & IN_PLACE) != 0,
         [FORK_CHILD_CPU] = way == (FROM_HASKELL | IN_PLACE) ? hit->thread->values[METER_CPU] : 0}};

    output_followed(hit, &fork, sizeof(fork));
}

enum progress_way {
    OF_HASKELL = 1 << 0, /* the thread that runs here; else the OS thread itself */
    RUNS = 1 << 1,
    AT_SWITCH = 1 << 2, /* else the OS thread's meters are in the record's values */
};

static __noinline void output_progress(struct hit *hit, __u32 way, __u64 woken)
{
    const struct os_thread *thread = hit->thread;
    struct {
        struct record record;
        __u64 values[PROGRESS_VALUES];
    } progress = {{.kind = RECORD_PROGRESS, .value_count = PROGRESS_VALUES, .thread = thread->tid},
                  {[PROGRESS_TIME] = thread->values[METER_TIME],
                   [PROGRESS_KIND] = THREAD_OS,
                   [PROGRESS_CPU] = thread->values[METER_CPU],
                   [PROGRESS_RUNNING] = (way & RUNS) != 0,
                   [PROGRESS_WOKEN] = woken}};

    /* A probe that has been preempted since its reading must not undo what the switch said. */
    if ((way & AT_SWITCH) || thread->meters.time_ns > thread->values[METER_TIME]) {
        progress.values[PROGRESS_TIME] = thread->meters.time_ns;
        if (way & (AT_SWITCH | RUNS))
            progress.values[PROGRESS_CPU] = thread->meters.cpu_ns;
    }
    if (way & OF_HASKELL) {
        progress.record.thread = thread->ghc.running - 1;
        progress.values[PROGRESS_KIND] = THREAD_HASKELL;
        progress.values[PROGRESS_CPU] += thread->ghc.progress_offset_ns;
        progress.values[PROGRESS_ALLOC] = thread->ghc.progress_alloc;
    }
    output_followed(hit, &progress, sizeof(progress));
}

/* As the OS thread gets or leaves a CPU. `runs` is RUNS or 0. */
static __always_inline void output_switch_progress(struct hit *hit, __u32 runs)
{
    if (hit->task->flags & PF_EXITING)
        return;
    if (sends_progress(&hit->thread->following))
        output_progress(hit, AT_SWITCH | runs, 0);
    if (hit->thread->ghc.sends_progress && hit->thread->ghc.running)
        output_progress(hit, OF_HASKELL | AT_SWITCH | runs, 0);
}

/* Completes and sends the thread's record, whose first `value_count` values are set. */
static __always_inline void output_job(struct hit *hit, struct following *following,
                                       __u64 value_count, struct job_hit job)
{
    struct os_thread *thread = hit->thread;

    if (job.action == JOB_BEGIN)
        following->in_job = true;
    else if (job.action == JOB_END)
        following->in_job = false;
    barrier_var(value_count);
    if (value_count > METER_MAX)
        return;
    *(struct job_hit *)&thread->values[value_count] = job;
    thread->record.kind = RECORD_JOB;
    thread->record.value_count = value_count;
    thread->record.text_bytes = sizeof(job);
    output_followed(hit, &thread->record, sizeof(struct record) + 8 * value_count + sizeof(job));
}
