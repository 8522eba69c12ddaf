/*
 * The time for which a Haskell process is stopped from outside: by a signal, a debugger or a
 * cgroup's freezer. A Haskell thread between slices has no OS thread whose meters would show it. A
 * stop begins with the first thread that stops, and ends when a stopped one goes on or any hits a
 * probe.
 */
#pragma once

#include "maps.h"

static __always_inline void stop_end(struct hit *hit, __u64 now_ns)
{
    __u64 begun_ns;

    hit->thread->stopped = false;
    if (!READ_ONCE(hit->process->stop_begun_ns))
        return;
    begun_ns = __sync_lock_test_and_set(&hit->process->stop_begun_ns, 0);
    if (begun_ns)
        __sync_fetch_and_add(&hit->process->stopped_ns, less(now_ns, begun_ns));
}

static __always_inline bool stop_is_due(const struct hit *hit)
{
    struct task_struct *task = hit->task;

    return hit->process->layout.reg_current_tso &&
           ((task->__state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN)) ||
            (task->jobctl & JOBCTL_TRAP_FREEZE));
}

/* These two follow the meters' own step at a context switch. */
static __always_inline void stop_switch_out(struct hit *hit)
{
    hit->thread->stopped = stop_is_due(hit);
    if (hit->thread->stopped)
        __sync_val_compare_and_swap(&hit->process->stop_begun_ns, 0, hit->thread->meters.time_ns);
}

static __always_inline void stop_switch_in(struct hit *hit)
{
    if (hit->thread->stopped)
        stop_end(hit, hit->thread->meters.time_ns);
}
