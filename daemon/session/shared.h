/* What all sessions share. The layers above may read it, submit jobs, and count their `work`. */
#pragma once

#include "kernel/calibration.h"
#include "kernel/kernel.h"
#include "lib/pool.h"
#include "runtime/cache.h"
#include "runtime/target.h"
#include "session/settings.h"

struct session;

/* How the layers above hear of what happens to sessions. */
enum session_event {
    SESSION_FIGURES_BEGIN,  /* the first program that has any is probed */
    SESSION_PROGRAM_ENDING, /* by an exec or a stop; the model still has its threads and windows */
    SESSION_PROGRAM_ENDED,  /* by an exec; the identity and the program are still the old ones */
    SESSION_OTHER_PROGRAM,  /* follows that, unless the same file was run again */
    SESSION_DETAIL_CHANGED, /* session_detail has; records from before may be unread */
    SESSION_STOPPED,        /* its figures are final */
    SESSION_CHANGED,        /* in a way that the next perfd must know of */
    SESSION_SHUTDOWN,       /* perfd is stopping, so let go of it; this may be repeated */
    SESSION_FREED,          /* just before */
    SESSION_CPUS_CHANGED,   /* a CPU has come or gone; the session is null */

    /* These come from observe/attachment.c. */
    SESSION_ATTACHED,       /* also when it was attached already */
    SESSION_ATTACH_CLOSING, /* a reset or a detach is about to drop the attach's span */
    SESSION_ATTACH_OVER,    /* the last record of an attach that a rule has made is read */
    SESSION_EVENT_COUNT,
};

/* Any of its functions may be null. None of them can cause a session to be freed at once. */
struct session_listener {
    void (*on[SESSION_EVENT_COUNT])(void *context, struct session *session);
    void *context;
    struct session_listener *next;
};

static inline void listeners_tell(const struct session_listener *listener, enum session_event event,
                                  struct session *session)
{
    for (; listener; listener = listener->next) {
        if (listener->on[event])
            listener->on[event](listener->context, session);
    }
}

struct manager {
    sd_event *loop;
    const struct settings *settings;
    char record_prefix[PATH_MAX]; /* see kernel/probe_record.h */
    struct kernel *kernel;
    struct hooks *hooks;
    struct calibration *calibration;
    struct target_cache *target_cache;
    struct pool *workers; /* scans and other work that someone waits for */
    struct pool *queries; /* one thread, so that no number of questions keeps an attach waiting */
    struct pool *readers; /* of gauges, so that memory which is slow to read holds up no attach */
    struct pool *closers; /* mostly asleep, waiting for the kernel's grace periods */
    unsigned work;        /* what perfd's start and exit wait for, besides sessions and jobs */
    struct changes *changes;
    struct debuggers *debuggers;
    struct unsliced *unsliced;
    struct session_listener *listeners;
    struct session *sessions; /* oldest first */
    struct session *by_slot[PROCESS_SLOTS];
    bool stopping;
    struct cover *cover; /* while stopping, or null */
    sd_event_source *doorbell, *hotplug, *exit_check;
    uint64_t started_ns;
};
