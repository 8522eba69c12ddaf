/*
 * The account that keeps what the probes cost a process under its limit. The process earns that
 * share of its CPU time, or of the time that passes if that is more, and each hit spends its
 * measured cost. When nothing is left the probes are lifted, until it has saved enough for another
 * burst. This is only the arithmetic.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <perfd/state.h>

#include "lib/clock.h"

/* Savings stop at what this much time earns, which is also the shortest pause. */
#define GUARD_SAVINGS_NS NS_PER_S

struct guard_reading {
    uint64_t time_ns;
    uint64_t cpu_ns;
    uint64_t probe_ns;
};

/* All zeroes is a new one. */
struct guard {
    uint64_t hit_ns[2]; /* the cost of an emulated and of a single-stepped hit; 0 if unknown */
    double savings_ns;
    struct guard_reading last;
    bool overruled;        /* a lift was due, and a debugger in the way */
    bool lifted;           /* until the probes are back */
    double lifted_percent; /* the limit at the last lift */
    uint64_t lifts;
    uint64_t lifted_cpu_ns;
    uint64_t unseen_cpu_ns;
};

/* The first measurement of each stands, since all hits so far are priced by it. */
void guard_set_prices(struct guard *guard, const uint64_t hit_ns[2]);
uint64_t guard_cost_ns(const struct guard *guard, struct hit_counts hits);

/* Books the time since the last reading. Returns whether the savings are spent. */
bool guard_settle(struct guard *guard, double percent, struct guard_reading now);

/* One of these two follows that. This one returns the length of the pause. */
uint64_t guard_lift(struct guard *guard, double percent, uint64_t cpu_ns);
void guard_overrule(struct guard *guard);

/* The probes are back after a lift. */
void guard_resume(struct guard *guard, double percent, struct guard_reading now);

/* The part of the process's CPU time that fell in pauses. */
uint64_t guard_paused_cpu_ns(const struct guard *guard, uint64_t cpu_ns);
