/* For those who need single windows, or records that are no part of the figures. */
#pragma once

#include "model/measure.h"
#include "model/tags.h"
#include "model/thread.h"

/* Why a window was not measured. Only the first is the program's doing. */
enum window_fate {
    FATE_UNCLOSED, /* it has no end */
    FATE_CUT,      /* it reached into a pause in the tracing */
    FATE_BROKEN,   /* records that it depends on were lost */
    FATE_EVICTED,  /* too many were open */
    FATE_COUNT,
};

static inline const char *window_fate_name(enum window_fate fate)
{
    return (const char *const[FATE_COUNT]){"unclosed", "cut", "broken", "evicted"}[fate];
}

/* The innermost window that a thread worked for, as it opened one inside none of its own. */
struct window_parent {
    uint64_t serial; /* 0 if there is none */
    struct thread_key thread;
    uint64_t start_ns;
};

/* It lasts for one call, but its tag lives as long as the model. */
struct window_view {
    uint64_t serial; /* never used again in this process */
    const struct tag *tag;
    const char *name;         /* of an open one: the tag's text, or the route that has no tag yet */
    struct thread_key thread; /* that opened it */
    const char *label;        /* or null */
    uint64_t start_ns;        /* CLOCK_MONOTONIC; a request's arrival */
    enum window_fate fate;    /* if it was given up on */
    bool resumed;             /* until `start_ns` it was a part of its parent */
    bool overlaps;            /* with an earlier window of its thread, neither inside the other */
    struct window_parent parent;
    const struct crew *crew; /* for forks_visit_workers */
};

/* Embed it in the observer's own structure. `closed` and `record` may be null. */
struct observer {
    /* `measured` is null if the window was given up on. */
    void (*closed)(struct observer *observer, const struct window_view *window,
                   const struct measurement *measured);
    /* Gets the kinds from RECORD_FOR_OBSERVERS on. Only the head and its values are checked. */
    void (*record)(struct observer *observer, const struct record *record, size_t bytes);
    void (*destroy)(struct observer *observer);
    uint32_t process_flags; /* of PROCESS_OBSERVED, to be set while it observes */
    struct observer *prev, *next;
};
