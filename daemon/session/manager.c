#include "session/manager.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "session/discovery.h"
#include "session/history.h"
#include "session/session.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

#define WORKER_THREADS 4

static void on_rung(void *context, int slot)
{
    struct manager *manager = context;

    if (manager->by_slot[slot])
        session_advance(manager->by_slot[slot]);
}

static int on_doorbell(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct manager *manager = context;

    (void)source, (void)fd, (void)events;
    kernel_answer_doorbell(manager->kernel, on_rung, manager);
    return 0;
}

static int on_hotplug(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct manager *manager = context;

    (void)source, (void)fd, (void)events;
    counters_refresh(kernel_counters(manager->kernel));
    discovery_rewatch(manager->discovery);
    return 0;
}

static int join_loop(struct manager *manager)
{
    struct counters *counters = kernel_counters(manager->kernel);
    int error = pool_new(manager->loop, WORKER_THREADS, &manager->workers);

    if (error >= 0)
        error = pool_new(manager->loop, 1, &manager->inquirers);
    if (error >= 0)
        error = pool_new(manager->loop, POOL_THREADS_MAX, &manager->closers);
    if (error >= 0)
        error = sd_event_add_io(manager->loop, &manager->doorbell,
                                kernel_doorbell_fd(manager->kernel), EPOLLIN, on_doorbell, manager);
    if (error >= 0 && counters_hotplug_fd(counters) >= 0)
        error = sd_event_add_io(manager->loop, &manager->hotplug, counters_hotplug_fd(counters),
                                EPOLLIN, on_hotplug, manager);
    return error;
}

int manager_new(sd_event *loop, const struct settings *settings, struct manager **result,
                struct failure *failure)
{
    struct manager *manager = memory_zeroed(1, sizeof(*manager));
    int error;

    manager->loop = loop;
    manager->settings = settings;
    manager->discovery = discovery_new(manager);
    manager->started_ns = clock_now_ns();
    manager->target_cache = target_cache_new();
    error = kernel_open(&manager->kernel, failure);
    if (!error) {
        manager->calibration = calibration_new(manager->kernel);
        error = join_loop(manager);
        if (error < 0)
            failure_set(failure, error, "cannot set up the event loop: %s", strerror(-error));
    }
    if (error < 0) {
        manager_free(manager);
        return error;
    }
    *result = manager;
    return 0;
}

static void exit_if_done(struct manager *manager)
{
    if (manager->stopping && !manager->sessions && !manager->errands)
        sd_event_exit(manager->loop, 0);
}

void manager_finish_errand(struct manager *manager)
{
    manager->errands--;
    exit_if_done(manager);
}

void manager_stop(struct manager *manager)
{
    struct session *session, *next;

    manager->stopping = true;
    discovery_stop(manager->discovery);
    history_hurry(manager->history);
    exit_if_done(manager);
    DL_FOREACH_SAFE(manager->sessions, session, next)
        session_advance(session);
}

void manager_free(struct manager *manager)
{
    if (!manager)
        return;
    sd_event_source_disable_unref(manager->doorbell);
    sd_event_source_disable_unref(manager->hotplug);
    pool_free(manager->workers);
    pool_free(manager->inquirers);
    pool_free(manager->closers);
    discovery_free(manager->discovery);
    ledger_clear(&manager->ledger);
    calibration_free(manager->calibration);
    kernel_close(manager->kernel);
    target_cache_free(manager->target_cache);
    free(manager);
}

static bool same_events(const struct event_list *one, const struct event_list *other)
{
    size_t matches = 0;

    for (size_t i = 0; i < one->count; i++) {
        for (size_t j = 0; j < other->count; j++)
            matches += strcmp(one->events[i].name, other->events[j].name) == 0;
    }
    return matches == one->count && matches == other->count;
}

const char *manager_difference(const struct session *session, const struct trace_options *options)
{
    if (options->has_events && !same_events(&options->events, &session->options.events))
        return "with other events";
    if (options->wanted.count && !wanted_same(&options->wanted, &session->options.wanted))
        return session->options.wanted.count ? "with other functions or probes"
                                             : "without --func and --usdt";
    if (options->whole_process && !session->options.whole_process)
        return "without --whole-process";
    return NULL;
}

static int join(struct session *session, const struct trace_options *options,
                struct failure *failure)
{
    const char *difference = manager_difference(session, options);

    if (difference)
        return failure_set(failure, -EBUSY,
                           "process %d is already traced %s; `perfctl detach --pid %d` first, or "
                           "leave the option out",
                           session->pid, difference, session->pid);
    session->options.enable_ghc_events |= options->enable_ghc_events;
    session->replace_wanted |= options->any_program && !session->traceable;
    session->options.any_program |= options->any_program;
    session->scan_wanted |= options->held || !session->traceable;
    session->options.privileged |= options->privileged;
    return 0;
}

int manager_no_process(pid_t pid, struct failure *failure)
{
    return failure_set(failure, -ESRCH, "no such process: %d; check the pid with ps or pgrep", pid);
}

static int open_process(pid_t pid, struct failure *failure)
{
    pid_t group = proc_thread_group(pid);
    int pidfd;

    if (group > 0 && group != pid)
        return failure_set(failure, -ESRCH, "no such process: %d is a thread; use its process, %d",
                           pid, group);
    if (pid == getpid())
        return failure_set(failure, -EPERM, "not permitted: process %d is perfd itself", pid);
    pidfd = pidfd_open(pid, 0);
    if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return failure_set(failure, -errno, "cannot open process %d: %s", pid, strerror(errno));
    return pidfd < 0 ? manager_no_process(pid, failure) : pidfd;
}

struct session *manager_find_live(struct manager *manager, pid_t pid)
{
    struct session *session;

    DL_FOREACH(manager->sessions, session) {
        if (session->pid == pid && session->phase == PHASE_TRACING && !session_exited(session))
            return session;
    }
    return NULL;
}

int manager_trace(struct manager *manager, pid_t pid, const struct trace_options *options,
                  struct session **result, struct failure *failure)
{
    struct trace_options complete = *options;
    int pidfd;

    *result = manager_find_live(manager, pid);
    if (*result)
        return join(*result, options, failure);
    if (manager->stopping)
        return failure_set(failure, -ESHUTDOWN, "perfd is shutting down");
    pidfd = open_process(pid, failure);
    if (pidfd < 0)
        return pidfd;
    if (!options->has_events)
        complete.events = manager->settings->events;
    if (session_new(manager, pid, pidfd, &complete, result, failure))
        return failure->code;
    DL_APPEND(manager->sessions, *result);
    return 0;
}

static bool pid_reused(const struct session *session)
{
    return pidfd_send_signal(session->pidfd, 0, NULL, 0) < 0 && errno == ESRCH &&
           (kill(session->pid, 0) == 0 || errno != ESRCH);
}

struct session *manager_find_attached(struct manager *manager, pid_t pid)
{
    struct session *session, *newest = NULL;

    DL_FOREACH(manager->sessions, session) {
        if (session->pid == pid && session->attached)
            newest = session;
    }
    return newest && !pid_reused(newest) ? newest : NULL;
}

void manager_limit_ended(struct manager *manager)
{
    struct session *session, *oldest = NULL;
    size_t count = 0;

    DL_FOREACH(manager->sessions, session) {
        if (!session->attached || session->phase == PHASE_TRACING || session->expiring)
            continue;
        count++;
        if (!oldest || session->ended_ns < oldest->ended_ns)
            oldest = session;
    }
    /* By its timer, since the caller may be walking the list. */
    if (count > ENDED_KEPT_MAX) {
        oldest->expiring = true;
        sd_event_source_set_time(oldest->expiry_source, 0);
    }
}

void manager_forget(struct manager *manager, struct session *session)
{
    DL_DELETE(manager->sessions, session);
    /* The kernel can need minutes for many processes of one file, and a kill would not hurry it. */
    if (manager->stopping)
        sd_notify(false, "EXTEND_TIMEOUT_USEC=30000000");
    exit_if_done(manager);
}
