/*
 * A session's life as a state machine: events go in, and life_next says what to do. It has no I/O
 * and no clock, and driver.c carries out its steps.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct failure;
struct session;

enum life_phase {
    PHASE_TRACING,
    PHASE_STOPPED, /* the figures are final */
    PHASE_CLOSED,  /* and the probes are gone */
};

/* Slow work on another thread. A session has one at a time. */
enum life_job {
    JOB_NONE,
    JOB_SCAN,
    JOB_GROW, /* lasts until the old ring has been read */
    JOB_RUNTIME,
    JOB_CLOSE,
};

enum life_need {
    NEED_SCAN = 1 << 0,
    NEED_REPLACE = 1 << 1, /* the probes, even if the scan finds the same files */
    NEED_RESTART = 1 << 2, /* markers went unseen, so threads start afresh */
    NEED_GROW = 1 << 3,
    NEED_RUNTIME_CHECK = 1 << 4,
    NEED_COST_REVIEW = 1 << 5,
    NEED_DRAIN = 1 << 6, /* the records from before a lift have yet to be read */
};

enum life_event {
    LIFE_CODE_CHANGED, /* or may have */
    LIFE_PROBES_STALE, /* they work, but must be replaced */
    LIFE_PROBES_LOST,  /* markers go unseen until they are replaced */
    LIFE_EXEC,
    LIFE_EXITED,
    LIFE_RING_PRESSED,
    LIFE_RUNTIME_CHANGED, /* or what is asked of it */
    LIFE_COST_CHANGED,    /* or its limit */
    LIFE_LIFTED,          /* the guard has removed the probes */
    LIFE_DRAINED,
    LIFE_PAUSE_OVER,
    LIFE_RETIRING, /* an old generation of probes begins to close */
    LIFE_RETIRED,
    LIFE_SCAN_FAILED,
    LIFE_SCAN_DISCARDED, /* it may have seen either side of an exec */
    LIFE_JOB_DONE,
    LIFE_STOPPED,
};

enum life_step {
    STEP_WAIT,            /* for an event */
    STEP_ANSWER,          /* a waiter, which has left the list */
    STEP_REVIEW_COST,     /* may lead to LIFE_LIFTED */
    STEP_STOP,            /* must lead to LIFE_STOPPED at once */
    STEP_FREE,            /* the last step */
    STEP_SCAN,            /* this one and those below begin a job */
    STEP_GROW,            /* the ring */
    STEP_CHECK_RUNTIME,   /* and write to it what was asked for */
    STEP_RESTORE_RUNTIME, /* undo that */
    STEP_CLOSE,
};

enum wait_for {
    WAIT_FIGURES, /* the records so far have been read */
    WAIT_PROBES,  /* and every scan wanted so far is done */
    WAIT_RELEASE, /* the probes are gone, or something else holds them */
};

/* Embed it in the structure of whoever waits. */
struct waiter {
    /* `failure` is null unless probes were waited for in vain. */
    void (*ready)(struct waiter *waiter, struct session *session, const struct failure *failure);
    bool is_tracer; /* these four are as in the hold that its owner will take */
    bool by_user;
    bool unlimited;
    unsigned unneeded_detail;

    enum wait_for reason;
    uint64_t scans;
    uint64_t ring_end;
    struct waiter *prev, *next;
};

/* What holds at the moment of a step. */
struct life_facts {
    bool held;            /* by a span */
    bool forfeit;         /* those who trace the process have lost the right to */
    bool guarded;         /* live probes are under a limit */
    bool runtime_written; /* perfd has changed the process, and can undo that */
    uint64_t ring_read;   /* the position in the ring */
};

/* Others read it, and only these functions change it. */
struct life {
    enum life_phase phase;
    enum life_job job;
    unsigned needs;
    unsigned scan_needs; /* those that the last scan took on */
    unsigned retiring;
    bool exited;
    bool pausing;
    bool scan_outdated; /* by an exec since it began */
    uint64_t scans_begun;
    uint64_t scans_done;
    struct waiter *waiters;
};

void life_init(struct life *life);
void life_handle(struct life *life, enum life_event event);

/* Its `reason` is set. `ring_end` is the position after the records so far. */
void life_add_waiter(struct life *life, struct waiter *waiter, uint64_t ring_end);
void life_remove_waiter(struct life *life, struct waiter *waiter);

/* A new ring has taken over, and may hold records from before any waiter came. */
void life_change_ring(struct life *life, uint64_t ring_end);

/* The caller must carry the step out. `*answered` is set for STEP_ANSWER. */
enum life_step life_next(struct life *life, const struct life_facts *facts,
                         struct waiter **answered);
