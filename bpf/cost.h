/*
 * What the probes cost an OS thread. The programs time themselves. They cannot see the trap that
 * leads from one hit to the next, so that has the price which perfd measured, but never more than
 * the time that really passed between the two.
 */
#pragma once

#include "spending.h"

/* A program that seems to take longer has lost its CPU meanwhile. */
#define PROGRAM_NS_MAX 20000
#define SHARE_SHIFT 12 /* shares are in 4096ths */

/* `now_ns` is when the program began. A single step follows its hit, so it is billed at the next.
 */
static __always_inline void cost_enter(struct hit *hit, __u64 now_ns, bool stepped)
{
    struct probe_cost *cost = &hit->thread->cost;
    __u64 trap_ns = cost->stepped ? hit->process->trap_ns[true] : hit->process->trap_ns[false];

    cost->before_hit_ns = cost->cpu_ns;
    cost->cpu_ns += lesser(now_ns - cost->until_ns, trap_ns);
    cost->until_ns = cost->began_ns = now_ns;
    cost->stepped = stepped;
    cost->in_probe = true;
}

/* Brings the CPU time up to `now_ns`, and returns it. */
static __always_inline __u64 cost_read(struct hit *hit, __u64 now_ns)
{
    struct probe_cost *cost = &hit->thread->cost;

    if (cost->in_probe) {
        cost->cpu_ns += lesser(now_ns - cost->until_ns, PROGRAM_NS_MAX);
        cost->until_ns = now_ns;
    }
    return cost->cpu_ns;
}

static __always_inline void cost_leave(struct hit *hit)
{
    cost_read(hit, bpf_ktime_get_ns());
    spend_on_excess(hit);
    hit->thread->cost.in_probe = false;
    hit->thread->cost.stamp = 0;
}

static __always_inline __u64 cost_lag_ns(const struct probe_cost *cost)
{
    return cost->cpu_ns + cost->wait_ns;
}

/*
 * A thread that competes for a CPU waits in proportion to what it uses, so the probes cause their
 * share of the wait after a preemption. It has run from `since_ns` until its meters' time.
 */
static __always_inline void cost_switch_out(struct hit *hit, __u64 since_ns)
{
    const struct os_meters *meters = &hit->thread->meters;
    struct probe_cost *cost = &hit->thread->cost;
    __u64 ran_ns = less(meters->time_ns, since_ns);

    cost->left_ns = meters->time_ns;
    cost->share = 0;
    if (ran_ns && hit->task->nvcsw == meters->voluntary)
        cost->share = (lesser(cost->cpu_ns - cost->resumed_ns, ran_ns) << SHARE_SHIFT) / ran_ns;
    cost->resumed_ns = cost->cpu_ns;
}

/* The kernel bills the work at a switch, which began at `began_ns`, to the thread that comes in. */
static __always_inline void cost_switch_in(struct hit *hit, __u64 began_ns, __u64 now_ns)
{
    struct probe_cost *cost = &hit->thread->cost;
    __u64 program_ns = lesser(now_ns - began_ns, PROGRAM_NS_MAX);

    cost->wait_ns += less(began_ns, cost->left_ns) * cost->share >> SHARE_SHIFT;
    cost->share = 0;
    cost->cpu_ns += program_ns;
}

/*
 * Books one thread's half of a switch, and returns the time. The other thread may be anybody's. The
 * dispatch and the look-ups before the clock is read take as long again.
 */
static __always_inline __u64 cost_spend_since(struct hit *hit, __u64 began_ns, __u64 place)
{
    __u64 now_ns = bpf_ktime_get_ns();

    spend(hit->process, hit->thread->slot, place, 2 * lesser(now_ns - began_ns, PROGRAM_NS_MAX));
    return now_ns;
}
