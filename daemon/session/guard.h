/*
 * The account that keeps what the probes cost a process under its limit. The process earns that
 * share of its CPU time, or of the time that passes if that is more, and each hit spends its
 * measured cost. When the savings run low it gives up the classes of detail that it cannot afford,
 * and later tries them again. When nothing is left the probes are lifted, until it has saved enough
 * for another burst. This is only the arithmetic.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <perfd/state.h>

#include "lib/clock.h"

/* Savings stop at what this much time earns, which is also the shortest pause. */
#define GUARD_SAVINGS_NS NS_PER_S

/* The wait for a trial of full detail doubles from the one to the other while trials fail. */
#define GUARD_BACKOFF_MIN_NS (4 * NS_PER_S)
#define GUARD_BACKOFF_MAX_NS (128 * NS_PER_S)

struct guard_reading {
    uint64_t time_ns;
    uint64_t cpu_ns;
    struct spending spent;
};

enum guard_verdict {
    GUARD_GO_ON,
    GUARD_LESS_DETAIL, /* guard_give_up or guard_overrule must follow */
    GUARD_FULL_DETAIL, /* `too_costly` has become 0 */
    GUARD_LIFT,        /* guard_lift or guard_overrule must follow */
};

/* All zeroes is a new one, with no limit. */
struct guard {
    uint64_t hit_ns[2]; /* the cost of an emulated and of a single-stepped hit; 0 if unknown */
    double percent;
    bool has_detail; /* the program has probes of DETAIL_OF_RUNTIME */
    bool is_open;    /* `last` was read under a limit */
    struct guard_reading last;
    double savings_ns;
    double debt_ns; /* what changes of detail have cost; repaid once the savings are full */
    /* Since the savings were full or the detail changed. */
    struct spending recent;
    double recent_earned_ns;

    unsigned too_costly; /* classes of detail */
    uint64_t backoff_ns;
    uint64_t trial_ns; /* when the next trial is due or, at full detail, when the last began */

    bool overruled;        /* probes were to go, and a debugger was in the way */
    bool lifted;           /* until the probes are back */
    double lifted_percent; /* the limit at the last lift */
    uint64_t lifts;
    uint64_t lifted_cpu_ns;
    uint64_t unseen_cpu_ns;
};

/* The first measurement of each stands. `charged_ns` gets what BPF is to book for a hit. */
void guard_set_prices(struct guard *guard, const uint64_t hit_ns[2], uint32_t charged_ns[2]);
uint64_t guard_total_ns(const struct spending *spent);

/* With 0 for none, full detail is affordable at once. A higher limit makes a trial due. */
void guard_set_limit(struct guard *guard, double percent);

/* Books the time since the last reading. There must be a limit. */
enum guard_verdict guard_settle(struct guard *guard, struct guard_reading now);

/* Adds to `too_costly` as little as brings the recent cost under the limit. */
void guard_give_up(struct guard *guard);

/* Returns the length of the pause. */
uint64_t guard_lift(struct guard *guard, uint64_t cpu_ns);
void guard_overrule(struct guard *guard);

/* The probes are back after a lift. */
void guard_resume(struct guard *guard, struct guard_reading now);

/* The part of the process's CPU time that fell in pauses. */
uint64_t guard_paused_cpu_ns(const struct guard *guard, uint64_t cpu_ns);
