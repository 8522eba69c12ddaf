/*
 * One traced process. It lives while a span or a waiter holds it. Everything here runs on the
 * event loop; slow steps are jobs, one at a time, and session_advance decides what comes next.
 */
#pragma once

#include "kernel/probes.h"
#include "kernel/ring.h"
#include "model/model.h"
#include "session/manager.h"
#include "session/span.h"

#define ENDED_KEPT_S 600

enum phase {
    PHASE_TRACING,
    PHASE_STOPPED, /* the figures are final */
    PHASE_CLOSED,  /* and the probes are gone */
};

enum task {
    TASK_NONE,
    TASK_ARM,
    TASK_GROW,
    TASK_CLOSE,
};

enum wait_for {
    WAIT_FIGURES, /* the records so far have been read */
    WAIT_PROBES,  /* and every scan wanted so far is done */
    WAIT_RELEASE, /* the probes are gone, or something else holds them */
};

struct waiter {
    /* `failure` is null unless a scan that was waited for failed. */
    void (*ready)(struct waiter *waiter, struct session *session, const struct failure *failure);
    enum wait_for reason;
    bool holds; /* its owner is the process's tracer */
    uint64_t scans;
    uint64_t ring_end;
    struct waiter *prev, *next;
};

struct guard {
    uint64_t hit_ns[2]; /* the cost of an emulated and of a single-stepped hit */
    struct hit_counts final_hits;
    bool review_due;
    double savings_ns;
    uint64_t time_ns; /* these three as of the last review */
    uint64_t cpu_ns;
    uint64_t probe_ns;
    bool pausing;          /* until the timer ends */
    bool lifted;           /* until the probes are back */
    double lifted_percent; /* the limit at the last lift */
    uint64_t lifts;
    uint64_t lifted_cpu_ns;
    uint64_t unseen_cpu_ns;
    sd_event_source *timer;
};

struct session {
    struct manager *manager;
    pid_t pid;
    int pidfd;
    struct identity identity;
    bool changed_hands; /* its user or its privileges have changed since the session began */
    struct trace_options options;
    enum phase phase;
    enum task task;
    unsigned retiring; /* old generations of probes that are still closing */
    bool advancing;
    bool advance_again;
    struct waiter *waiters;
    struct span *spans;
    struct span *attached;  /* one of them, or null */
    struct span *recording; /* for the history; not one of them */
    uid_t attached_by;
    char rule[RULE_NAME_MAX]; /* that attached it; empty if someone did */
    char service[RULE_TEXT_MAX];
    sd_event_source *exit_source;
    sd_event_source *expiry_source;
    bool expiring;

    /* What arm.c sets up. */
    int slot;
    struct process_state *state; /* shared with BPF until the session stops, then final_state */
    struct target *target;       /* the present program, once scanned */
    struct target *subject;      /* the last one with markers or a runtime, else the same */
    bool traceable;              /* there are figures: of such a program, or of any on request */
    struct probes *probes;
    struct ring *ring;
    int ghc_map_fd;
    bool has_counters;
    struct counter_set counters;
    bool scan_wanted;
    bool replace_wanted; /* the probes, even if the scan finds the same files */
    bool restart_wanted; /* markers went unseen, so threads start afresh */
    bool scan_outdated;  /* by an exec since it began */
    uint64_t scans_begun;
    uint64_t scans_done;
    struct failure scan_failure;

    /* Time without probes. */
    uint64_t blind_since_ns;
    uint64_t blind_total_ns;
    uint64_t blind_until_ns; /* what came before is in that total */
    uint64_t libraries_since_ns;
    uint64_t unscanned_since_ns; /* the loader has changed libraries that no scan has seen */

    /* What feed.c and totals.c keep. */
    sd_event_source *turn_source;
    uint64_t reaped_ends;
    uint64_t reaped_ns;
    struct model *model;
    bool grow_wanted;
    uint64_t last_fill_ns;
    uint64_t lost_seen;
    uint64_t final_cpu_ns;
    int64_t unthreaded_cpu_ns; /* of the process, less that of the threads whose end BPF sees */

    /* GHC's flag for traceEventIO. */
    int memory_fd;
    bool ghc_events_on;
    bool ghc_events_written;
    uint64_t ghc_events_address; /* where */

    struct guard guard;

    uint64_t started_ns;
    uint64_t ended_ns;
    struct session *prev, *next;
    struct process_state final_state;
};

/* Takes `pidfd`, even on failure. */
int session_new(struct manager *manager, pid_t pid, int pidfd, const struct trace_options *options,
                struct session **result, struct failure *failure);

/* Does whatever is due. It may free the session, so it is the last thing that a caller does. */
void session_advance(struct session *session);

/* Calls `waiter->ready` exactly once, perhaps before it returns. Ends with session_advance. */
void session_wait(struct session *session, enum wait_for reason, struct waiter *waiter);

/* All the time without probes, up to `now_ns`. */
uint64_t session_blind_ns(const struct session *session, uint64_t now_ns);

bool session_exited(const struct session *session);

/* Keeps the last identity if the process has ended. */
void session_refresh_identity(struct session *session);

/* These three leave session_advance to the caller. `rule` is null for a manual attach. */
void session_attach(struct session *session, uid_t owner, const struct rule *rule,
                    double max_overhead_percent);
void session_reset(struct session *session);
void session_detach(struct session *session);
