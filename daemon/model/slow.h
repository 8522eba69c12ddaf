/*
 * The slowest single windows of each tag, in bounded memory. They are kept by the period in which
 * they closed, so old ones expire without having pushed out newer ones.
 */
#pragma once

#include <perfd/detail.h>

#include "model/observer.h"
#include "model/waits.h"

#define SLOW_KEPT 20 /* of a tag in a period */
/* An earlier period keeps so many, and those that the periods after it have not outdone. */
#define SLOW_KEPT_ANYWAY 3
#define SLOW_PERIOD_NS (600 * 1000000000ULL)
#define SLOW_PERIODS 7           /* a whole hour before the present one */
#define SLOW_BYTES_MAX (4 << 20) /* past this, a period of a tag grows to one window at most */
#define SLOW_CHILD_TAGS_MAX 8
#define SLOW_WAITS_MAX 4
#define SLOW_FORKS_MAX 5 /* the one that finished last, and the costliest */

/* The windows of one tag directly inside another window. */
struct slow_child {
    const struct tag *tag; /* null for all the tags past the limit */
    uint64_t count;
    uint64_t wall_ns;
    uint64_t cpu_ns;
};

struct slow_children {
    size_t count;
    struct slow_child tags[SLOW_CHILD_TAGS_MAX + 1];
};

/* A thread that worked for a window, and its part in that. */
struct slow_fork {
    struct thread_key thread;
    uint64_t start_ns;
    uint64_t end_ns; /* when it ended, ended its job or last woke the window's thread */
    uint64_t cpu_ns;
    uint64_t alloc_bytes;
    bool last;           /* no other finished later */
    bool unfinished;     /* it did none of those, and `end_ns` is the window's */
    struct wait longest; /* its count is 0 if there was none */
    struct slow_children children;
    char label[WAIT_LABEL_BYTES];
};

struct slow_forks {
    size_t count;
    struct slow_fork threads[SLOW_FORKS_MAX]; /* by their CPU time, most first */
};

struct slow_waits {
    uint64_t throttled_ns;
    const struct awaited *awaited; /* or null */
    size_t count;
    struct wait longest[SLOW_WAITS_MAX];
};

struct slow_window {
    struct slow_window *slower;
    uint64_t start_ns;
    uint64_t self_wall_ns;
    uint64_t throttled_ns;
    struct thread_key thread;
    struct metric_set present;
    uint32_t bytes;
    uint16_t scaled; /* a bit for each counter that did not count all the time */
    uint16_t status; /* this and the next as in struct measurement */
    bool shared;
    uint8_t child_count;
    uint8_t fork_count;
    uint8_t wait_count;
    bool has_awaited;
    uint8_t missing;   /* classes of probes */
    uint64_t values[]; /* of the present metrics; what the functions below give follows, in order */
};

struct slow_period {
    struct slow_window *fastest;
    size_t count;
    uint64_t dropped_ns; /* the wall time of the slowest window that is not kept */
};

struct slow_tag {
    uint64_t dropped_ns; /* that of the present period */
    const struct tag *tag;
    struct slow_period periods[SLOW_PERIODS];
    UT_hash_handle hh;
};

/* All zeroes is an empty one, whose only period never ends. */
struct slow_store {
    uint64_t period_end_ns; /* or 0 */
    uint64_t period;
    size_t bytes;
    size_t kept; /* its owner may set fewer than SLOW_KEPT while it is empty; 0 for that many */
    struct slow_tag *tags;
};

/* Makes an empty store forget what is older than SLOW_PERIODS. */
void slow_expire(struct slow_store *store);
void slow_clear(struct slow_store *store);

/* The result lives as long as the store. */
struct slow_tag *slow_tag(struct slow_store *store, const struct tag *tag);

/* All that most windows cost. If it is true, call slow_add. */
static inline bool slow_wants(const struct slow_store *store, const struct slow_tag *tag,
                              uint64_t start_ns, uint64_t wall_ns)
{
    return wall_ns > tag->dropped_ns || start_ns + wall_ns > store->period_end_ns - 1;
}

void slow_add(struct slow_store *store, struct slow_tag *tag, const struct window_view *view,
              const struct measurement *measured, const struct slow_children *children,
              const struct slow_forks *forks, const struct slow_waits *waits);

void slow_children_add(struct slow_children *children, const struct slow_child *child);

struct slow_list {
    const struct slow_window *windows[SLOW_KEPT]; /* slowest first */
    size_t count;
    uint64_t dropped_ns; /* no window of that time that is missing was slower than this */
};

/* The windows that closed from `since_ns` to before `until_ns`. */
void slow_list(const struct slow_store *store, const struct tag *tag, uint64_t since_ns,
               uint64_t until_ns, struct slow_list *list);

/* The start of the oldest period that an expiring store has whole at that time. */
uint64_t slow_horizon_ns(uint64_t now_ns);

static inline uint64_t slow_wall_ns(const struct slow_window *window)
{
    return window->values[0];
}

/* The metric must be present. */
uint64_t slow_value(const struct slow_window *window, enum metric metric);
const struct slow_child *slow_children(const struct slow_window *window);
const struct slow_fork *slow_forks(const struct slow_window *window);
const struct awaited *slow_awaited(const struct slow_window *window); /* if it has one */
const char *slow_label(const struct slow_window *window);             /* empty if there is none */
void slow_waits(const struct slow_window *window, struct wait waits[SLOW_WAITS_MAX]); /* copies */
