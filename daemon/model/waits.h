/* What a thread waited for while a window was open, in bounded memory. */
#pragma once

#include "model/tags.h"
#include "model/thread.h"

#define WAITS_TRACKED 8            /* so whatever took over an eighth of the time is among them */
#define WAITS_BYTES_MAX (16 << 20) /* in a process; past it, no further thing is tracked */
#define THROTTLES_KEPT 1024
#define WAIT_LABEL_BYTES (TAG_SHOWN_MAX + 32) /* with the mark of a cut */

/* The sum of the waits for one thing. */
struct wait {
    uint64_t count;
    uint64_t wall_ns;
    uint64_t paused_ns;   /* the part of that in which the collector had stopped the world */
    uint64_t waker;       /* a Haskell thread, or 0 */
    uint32_t descriptor;  /* plus 1; 0 if unknown, or if they had several */
    uint32_t system_call; /* plus 1 */
    enum metric cause;
    struct wait_target target;
    char waker_label[WAIT_LABEL_BYTES];
};

/* The thread whose work a wait for forks came down to, as it was when it passed that on. */
struct awaited {
    struct thread_key thread;
    struct cost cost;
    uint64_t queued_ns;  /* before that, from the offer of its job until it began it */
    uint64_t ready_ns;   /* in which it neither ran nor waited */
    struct wait longest; /* its count is 0 if there was none */
    char label[WAIT_LABEL_BYTES];
};

struct shared_awaited {
    size_t users;
    bool cancelled;
    struct awaited awaited;
};

/* All zeroes is an empty one. */
struct waits {
    struct tracked_wait *tracked;
    uint64_t total_ns;
    struct contention {
        uint64_t count, wall_ns, paused_ns;
    } contended[2];                 /* on MVars and in STM, whoever the waker */
    uint64_t passed_ns;             /* in waits that a thread working for the same window ended */
    struct shared_awaited *awaited; /* which of those threads mattered most */
    uint64_t awaited_from_ns, awaited_rank_ns;
    bool interrupted; /* no thread woke it from the last, as when an exception ends a wait */
};

/* One wait, on its way into the sums. */
struct wait_seen {
    const uint64_t *values; /* of enum waited_value */
    enum thread_kind kind;
    struct wait_target target;
    struct shared_awaited *awaited; /* what its waker passed on; or null */
    uint64_t took_ns;               /* with that: how long the waker took, its queue included */
};

/* When a cgroup's limit held up some thread of the process. */
struct throttles {
    uint64_t count;
    struct throttle {
        uint64_t from_ns, until_ns;
    } * last; /* a ring of THROTTLES_KEPT that do not overlap, made for the first */
};

/*
 * `used_bytes` is the process's count against WAITS_BYTES_MAX.
 *
 * Adds the part after `since_ns`. With `for_forks`, it counts as METRIC_BLOCKED_FORKS. Returns the
 * sum if that is new and has a waker, whose label the caller is to fill in; or else null.
 */
struct wait *waits_add(size_t *used_bytes, struct waits *waits, const struct wait_seen *seen,
                       uint64_t since_ns, bool for_forks);
void waits_clear(size_t *used_bytes, struct waits *waits);

/* Copies the longest, longest first, and returns how many. */
size_t waits_longest(const struct waits *waits, struct wait *longest, size_t most);

/* The one that stands for all: the largest cause's sum, or the thing that makes up most of it. */
struct wait waits_main(const struct waits *waits);

/*
 * What a thread that has worked at that cost passes on to one that it wakes: itself, unless it
 * mostly waited for another in turn. May be null. Give it back with waits_release.
 */
struct shared_awaited *waits_pass_on(size_t *used_bytes, const struct waits *waits,
                                     const struct thread *thread, struct cost cost,
                                     uint64_t queued_ns);
void waits_release(size_t *used_bytes, struct shared_awaited **awaited);

/* `label` may be null. */
void waits_copy_label(char copy[WAIT_LABEL_BYTES], const char *label);

void throttles_add(struct throttles *throttles, uint64_t from_ns, uint64_t until_ns);
uint64_t throttles_between(const struct throttles *throttles, uint64_t from_ns, uint64_t until_ns);
