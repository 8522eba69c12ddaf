/*
 * One traced process, as the layers above see it. It lives while something holds it or waits for
 * it. Nothing here frees a session or calls a waiter: that happens in a later turn of the loop.
 */
#pragma once

#include "kernel/counters.h"
#include "lib/identity.h"
#include "model/model.h"
#include "runtime/target.h"
#include "session/coverage.h"
#include "session/demand.h"
#include "session/gauges.h"
#include "session/guard.h"
#include "session/shared.h"
#include "session/trace_options.h"

struct attachment;

/* What is counted for the process as a whole, and not by the model. */
struct process_totals {
    uint64_t time_ns;
    uint64_t blind_ns;
    uint64_t cpu_ns;   /* but for pauses in the tracing */
    uint64_t probe_ns; /* the estimated cost of the probes */
    uint64_t pauses;
    uint64_t paused_cpu_ns;
    uint64_t lost_markers;
    uint64_t lost_records;
    uint64_t layout_errors;
    uint64_t gc_count;
    uint64_t gc_ns;
    uint64_t gc_unmeasured_ns; /* time in which collections had no probes */
    uint64_t lost_pauses;
    uint64_t http_counts[HTTP_COUNTS];
};

/* Sets of the classes in perfd/detail.h. */
struct session_detail {
    unsigned missing;    /* now; 0 in a program that has no such probes */
    unsigned too_costly; /* those of them that are wanted, and over the limit */
    uint32_t changes;
    bool held_back; /* they would return, but for a debugger */
};

struct session_status {
    const struct target *target;        /* the present program, or null */
    const struct counter_set *counters; /* or null */
    const struct failure *scan_failure; /* of the last scan; its code is 0 if there was none */
    bool probed;                        /* a generation of probes is live, even if empty */
    bool has_probes;                    /* and it has the sites of `target` */
    bool met_debugger;                  /* that kept the probes out */
    bool changed_hands;                 /* its user or its privileges, since the session began */
    int slot;
    const struct thread_table *threads;
    size_t ring_bytes;
    uint64_t started_ns;
};

/* The session that traces that pid now, or null. */
struct session *session_find(const struct manager *manager, pid_t pid);
struct session *session_next(const struct session *session);

/* Returns -ESRCH. */
int session_no_process(pid_t pid, struct failure *failure);

/* `waiter->ready` is called exactly once, unless the wait is cancelled. */
void session_wait(struct session *session, enum wait_for reason, struct waiter *waiter);
void session_cancel_wait(struct session *session, struct waiter *waiter);

void session_hold(struct session *session, struct hold *hold);
void session_release(struct session *session, struct hold *hold);
struct hold *session_holds(const struct session *session);

/* Whether anything holds it, or waits for its probes. */
bool session_is_wanted(const struct session *session);

/* Takes up a change to a hold. With no limit on the overhead left, a pause ends and detail returns.
 */
void session_review_limit(struct session *session);

/* Reads records for a short turn. If some remain, returns false, and the loop comes back. */
bool session_catch_up(struct session *session);

/* That, and every thread's totals. A waiter's records have been read before it is ready. */
void session_settle(struct session *session);

/* Either may be null. */
void session_swap_observer(struct session *session, struct observer *old, struct observer *new);

void session_tell(struct session *session, enum session_event event);

/* Keeps the last identity if the process has ended. */
void session_refresh_identity(struct session *session);

void session_set_changed_hands(struct session *session);

/* A user's trace ends when the process stops being theirs, as by running a setuid program. */
bool session_is_forfeit(const struct session *session);

bool session_is_tracing(const struct session *session);
bool session_exited(const struct session *session);
bool session_pid_is_reused(const struct session *session);

/* The last program with markers or a runtime, else the present one. Null before the first scan. */
const struct target *session_program(const struct session *session);

/* 0 if it is unknown, or if all windows so far are HTTP requests. */
uint64_t session_marker_cost_ns(const struct session *session);

/* Whether it is such a program, and whether there are figures: of one, or of any on request. */
bool session_has_markers(const struct session *session);
bool session_has_figures(const struct session *session);

struct manager *session_manager(const struct session *session);
pid_t session_pid(const struct session *session);
const struct identity *session_identity(const struct session *session);
struct model *session_model(const struct session *session);
const struct process_state *session_state(const struct session *session);
const struct guard *session_guard(const struct session *session);
const struct gauges *session_gauges(const struct session *session);
const struct coverage *session_coverage(const struct session *session);
struct session_detail session_detail(const struct session *session);
struct session_status session_status(const struct session *session);

/* Their limit on the overhead is the one in force. */
const struct trace_options *session_options(const struct session *session);

/* The time, or that of its end. */
uint64_t session_now_ns(const struct session *session);

/* These count from the start of the process or of the session, so only differences have a use. */
struct process_totals session_totals(const struct session *session);
struct guard_reading session_read_cost(const struct session *session);

/* For time before the session began in which markers should have been seen. */
void session_add_blind_time(struct session *session, uint64_t blind_ns);

/* A place for observe/attachment.c to keep its own. It starts as null. */
struct attachment *session_attachment(const struct session *session);
void session_set_attachment(struct session *session, struct attachment *attachment);

struct runtime_status session_runtime_status(const struct session *session);

/* The address of the marker switch that perfd has set, or 0; and of one that an earlier perfd has.
 */
uint64_t session_written_switch(const struct session *session);
void session_inherit_switch(struct session *session, uint64_t address);
