/*
 * queued_ns: for how long a thread could have run and did not, before its outermost window opened.
 * BPF knows when the thread was made or woken, and the model when its last window closed.
 */
#pragma once

#include <stdint.h>

#include "lib/metric.h"

#define QUEUE_UNKNOWN UINT64_MAX

/* A thread's last outermost close. All zeroes is a thread that has had no window. */
struct queue_mark {
    enum {
        QUEUE_NO_CLOSE,
        QUEUE_CLOSED,
        QUEUE_CLOSE_MISSED
    } state;
    uint64_t waited_ns;
    uint64_t blocked_ns;
};

static inline uint64_t queue_waited_ns(const uint64_t *meters)
{
    return meters[METER_TIME] - meters[METER_CPU] - meters[METER_BLOCKED];
}

static inline struct queue_mark queue_mark_close(const uint64_t *meters)
{
    return (struct queue_mark){QUEUE_CLOSED, queue_waited_ns(meters), meters[METER_BLOCKED]};
}

/* At an outermost start; or QUEUE_UNKNOWN. No marker has been missed since `whole_since_ns`. */
static inline uint64_t queue_measure(const struct queue_mark *mark, const uint64_t *meters,
                                     uint64_t whole_since_ns)
{
    uint64_t base_ns = meters[METER_QUEUE_BASE], waited_ns = queue_waited_ns(meters);
    uint64_t since_wake_ns = base_ns ? metric_gain(base_ns, waited_ns) : QUEUE_UNKNOWN;

    if (mark->state == QUEUE_CLOSED && (base_ns || meters[METER_BLOCKED] == mark->blocked_ns)) {
        uint64_t since_close_ns = metric_gain(mark->waited_ns, waited_ns);

        return since_close_ns < since_wake_ns ? since_close_ns : since_wake_ns;
    }
    if (mark->state == QUEUE_NO_CLOSE && whole_since_ns <= meters[METER_TIME] &&
        since_wake_ns <= meters[METER_TIME] - whole_since_ns)
        return since_wake_ns;
    return QUEUE_UNKNOWN;
}
