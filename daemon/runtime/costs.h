/* What the probes of a target cost on this host. Slow: call it on a worker thread. */
#pragma once

#include "runtime/target.h"

/* Each is 0 if it is unknown. */
struct costs {
    uint64_t marker_ns[THREAD_KIND_COUNT];
    uint64_t hit_ns[2]; /* on an emulated and on a single-stepped instruction */
};

/* Also gives `state` the price of a trap. */
struct costs costs_measure(const struct target *target, struct calibration *calibration,
                           struct process_state *state);
