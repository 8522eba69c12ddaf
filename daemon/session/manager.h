/* All traced processes, and what they share. */
#pragma once

#include <systemd/sd-event.h>

#include "kernel/calibration.h"
#include "kernel/events.h"
#include "kernel/kernel.h"
#include "session/ledger.h"
#include "session/settings.h"
#include "support/pool.h"
#include "target/identity.h"
#include "target/target.h"

#define ENDED_KEPT_MAX 256 /* attached processes that have ended; the oldest goes first */

struct discovery;
struct history;
struct session;

struct trace_options {
    bool has_events;
    struct event_list events;
    struct wanted wanted;
    bool insists;     /* that each of those makes windows, or is in a library yet to come */
    bool is_launcher; /* until its exec the process is a copy of the caller, whose functions are not
                         meant */
    bool whole_process;
    bool enable_ghc_events;
    bool any_program;            /* has figures, of its threads at least */
    double max_overhead_percent; /* 0 for no limit */
    uid_t owner;                 /* who asked first */
    bool privileged;             /* root or a rule has asked */
    bool held; /* the caller holds the process at each change, and needs no markers */
};

struct manager {
    sd_event *loop;
    const struct settings *settings;
    char state_path[PATH_MAX]; /* empty if manual attaches are not saved */
    struct kernel *kernel;
    struct calibration *calibration;
    struct target_cache *target_cache;
    struct pool *workers;
    struct pool *inquirers;
    struct pool *closers; /* mostly asleep, waiting for the kernel's grace periods */
    sd_event_source *doorbell;
    sd_event_source *hotplug;

    struct session *sessions; /* oldest first */
    struct session *by_slot[PROCESS_SLOTS];
    struct discovery *discovery;
    struct history *history; /* not owned; null if none is kept */
    struct ledger ledger;
    unsigned errands;   /* work under way that no session or client stands for */
    unsigned restoring; /* those of them that restore the saved state */
    size_t ring_bytes;
    uint64_t last_span_id;
    uint64_t started_ns;
    bool stopping;
};

/* `loop` and `settings` must outlive it. It traces nothing yet. */
int manager_new(sd_event *loop, const struct settings *settings, struct manager **result,
                struct failure *failure);

/* Ends the event loop if perfd is stopping and this was the last thing to wait for. */
void manager_finish_errand(struct manager *manager);

/* Detaches from everything, and ends the event loop once that is done. */
void manager_stop(struct manager *manager);

/* Only after the event loop has ended that way, or has never run. */
void manager_free(struct manager *manager);

/*
 * Finds the process's session, or starts one. The caller must call session_wait on it. Fails with
 * -ESRCH, with -EBUSY if it is traced with other options, or with what the kernel says.
 */
int manager_trace(struct manager *manager, pid_t pid, const struct trace_options *options,
                  struct session **result, struct failure *failure);

/* The session that traces that pid now, or null. */
struct session *manager_find_live(struct manager *manager, pid_t pid);

/* What a session lacks of `options`, as words that follow "is already traced", or null. */
const char *manager_difference(const struct session *session, const struct trace_options *options);

/* Returns -ESRCH. */
int manager_no_process(pid_t pid, struct failure *failure);

/* The attached process with that pid, or the ended one whose pid nobody has taken since. */
struct session *manager_find_attached(struct manager *manager, pid_t pid);

/* For session.c: an attached process has ended; a session is about to be freed. */
void manager_limit_ended(struct manager *manager);
void manager_forget(struct manager *manager, struct session *session);
