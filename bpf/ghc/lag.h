/*
 * A Haskell thread's lag: by how much the probes have held it up. In a slice that is their cost.
 * While it is blocked, it takes on the lag that the thread which wakes it has gained meanwhile; so
 * a wait for a timer or a socket gains none, however busy the process is. While it is ready, it
 * waits for the hits of the OS thread that goes on to run it.
 */
#pragma once

#include "cost.h"

/* A wait of which less than this part was lag ends a thread's busy period. */
#define IDLE_DIVISOR 16

static __always_inline __u64 ghc_lag_ns(const struct ghc_thread *thread)
{
    return thread->meters[METER_PROBE_CPU] + thread->meters[METER_PROBE_WAIT];
}

/*
 * The lag that `waker` has gained up to `now`, since `since_ns` in the wait of `thread`. Between
 * two marks it is taken to grow evenly.
 */
static __always_inline __u64 ghc_lag_since(const struct ghc_lag *waker, __u64 waker_id,
                                           const struct ghc_lag *thread, struct lag_mark now,
                                           __u64 since_ns)
{
    struct lag_mark later = now;

    if (since_ns <= waker->first_ns)
        return now.lag_ns;
#pragma unroll
    for (int i = LAG_MARKS - 1; i >= 0; i--) {
        struct lag_mark mark = waker->marks[i];

        /* The answer to a request: the waker's lag is known from when it got that. */
        if (i == LAG_BUSY && thread->woken == waker_id &&
            (mark.time_ns < thread->woken_mark.time_ns || mark.time_ns > since_ns))
            mark = thread->woken_mark;
        if (since_ns >= mark.time_ns) {
            __u64 rate = (less(later.lag_ns, mark.lag_ns) << SHARE_SHIFT) /
                         (less(later.time_ns, mark.time_ns) + 1);

            return less(now.lag_ns, later.lag_ns) +
                   (rate * less(later.time_ns, since_ns) >> SHARE_SHIFT);
        }
        later = mark;
    }
    return less(now.lag_ns, later.lag_ns);
}

/* From here on, the thread waits for this OS thread. */
static __always_inline void ghc_lag_ready(const struct os_thread *os, struct ghc_thread *thread,
                                          __u64 now_ns)
{
    thread->lag.marks[LAG_READY] = (struct lag_mark){now_ns, ghc_lag_ns(thread)};
    thread->lag.ready_tid = os->tid;
    thread->lag.ready_cost_ns = cost_lag_ns(&os->cost);
    thread->lag.waker = 0;
}

/*
 * `waker` is the thread that runs on `os`, or null. These two are global so that the verifier
 * checks each once.
 */
__noinline int ghc_lag_wake(const struct os_thread *os, struct ghc_thread *waker,
                            struct ghc_thread *thread, __u64 id, __u64 now_ns)
{
    __u64 since_ns, waker_lag_ns = 0, gain_ns = 0, waited_ns;

    if (!os || !thread)
        return 0;
    since_ns = thread->left_ns;
    waited_ns = less(now_ns, since_ns);
    if (waker) {
        waker_lag_ns = ghc_lag_ns(waker) + cost_lag_ns(&os->cost) - os->ghc.base[METER_PROBE_CPU] -
                       os->ghc.base[METER_PROBE_WAIT];
        /* One that has slept in a foreign call, as the I/O manager does, had time to spare. */
        if (os->meters.slept_ns && os->meters.time_ns > waker->lag.marks[LAG_RUNNING].time_ns &&
            os->meters.time_ns > since_ns)
            since_ns = os->meters.time_ns;
        gain_ns =
            lesser(waited_ns, ghc_lag_since(&waker->lag, os->ghc.running, &thread->lag,
                                            (struct lag_mark){now_ns, waker_lag_ns}, since_ns));
    }
    thread->meters[METER_PROBE_WAIT] += gain_ns;
    ghc_lag_ready(os, thread, now_ns);
    thread->lag.waker = os->ghc.running;
    thread->lag.waker_lag_ns = waker_lag_ns;
    thread->lag.woken = 0;
    if (waker) {
        waker->lag.woken = id + 1;
        waker->lag.woken_mark = thread->lag.marks[LAG_READY];
    }
    if (gain_ns < waited_ns / IDLE_DIVISOR)
        thread->lag.marks[LAG_BUSY] = thread->lag.marks[LAG_READY];
    return 0;
}

/* As a slice opens. `waker` is the thread that woke it on another OS thread, or null. */
__noinline int ghc_lag_run(const struct os_thread *os, const struct ghc_thread *waker,
                           struct ghc_thread *thread, __u64 now_ns)
{
    struct ghc_lag *lag;
    __u64 gain_ns;
    bool queued;

    if (!os || !thread)
        return 0;
    lag = &thread->lag;
    /* A callback runs on its caller's OS thread. Any other wait that ends unseen is for the clock
     * or for I/O. */
    queued =
        thread->left_ns && (thread->ready_ns || thread->blocked_meter == METER_BLOCKED_FOREIGN);
    if (queued && lag->ready_tid == os->tid)
        gain_ns = less(cost_lag_ns(&os->cost), lag->ready_cost_ns);
    else
        gain_ns = os->cost.cpu_ns - os->cost.before_hit_ns +
                  (waker ? less(ghc_lag_ns(waker), lag->waker_lag_ns) : 0);
    thread->meters[METER_PROBE_WAIT] +=
        lesser(gain_ns, less(now_ns, lag->marks[LAG_READY].time_ns));
    lag->marks[LAG_RUNNING] = (struct lag_mark){now_ns, ghc_lag_ns(thread)};
    if (!queued)
        lag->marks[LAG_BUSY] = lag->marks[LAG_READY] = lag->marks[LAG_RUNNING];
    if (!lag->first_ns)
        lag->first_ns = now_ns;
    return 0;
}
