/* Clocks in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000LL
#define NS_PER_S 1000000000LL

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The time as BPF programs read it. */
static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_deadline_ns(int seconds)
{
    return clock_read_ns(CLOCK_MONOTONIC) + seconds * NS_PER_S;
}

/* What is left until a deadline on the monotonic clock, for ppoll. */
static inline struct timespec clock_left(int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - clock_read_ns(CLOCK_MONOTONIC);

    if (left_ns < 0)
        left_ns = 0;
    return (struct timespec){left_ns / NS_PER_S, left_ns % NS_PER_S};
}
