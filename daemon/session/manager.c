#include "session/manager.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/probe_record.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "runtime/breakpoints.h"
#include "session/changes.h"
#include "session/cover.h"
#include "session/debuggers.h"
#include "session/driver.h"
#include "session/parts.h"
#include "session/unsliced.h"

#define WORKER_THREADS 4
#define READER_THREADS 2
/* Where a private perfd records its probes, since its socket has no lasting place. */
#define PRIVATE_RECORD_PREFIX "/run/perfd.probes."

static void on_rung(void *context, int slot)
{
    struct manager *manager = context;

    if (manager->by_slot[slot])
        tracee_wake(&manager->by_slot[slot]->tracee);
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
    listeners_tell(manager->listeners, SESSION_CPUS_CHANGED, NULL);
    changes_rewatch(manager->changes);
    return 0;
}

/* Once perfd is stopping, it follows every turn of the loop. */
static int exit_if_done(sd_event_source *source, void *context)
{
    struct manager *manager = context;

    (void)source;
    if (!manager->sessions && !manager->work && !pool_pending(manager->workers) &&
        !pool_pending(manager->queries) && !pool_pending(manager->readers) &&
        !pool_pending(manager->closers)) {
        cover_remove(manager, manager->cover);
        manager->cover = NULL;
        sd_event_exit(manager->loop, 0);
    }
    return 0;
}

static int join_loop(struct manager *manager)
{
    struct counters *counters = kernel_counters(manager->kernel);
    int error = pool_new(manager->loop, WORKER_THREADS, &manager->workers)
        ?: pool_new(manager->loop, 1, &manager->queries)
        ?: pool_new(manager->loop, READER_THREADS, &manager->readers)
        ?: pool_new(manager->loop, POOL_THREADS_MAX, &manager->closers)
        ?: changes_new(manager, &manager->changes)
        ?: unsliced_new(manager, &manager->unsliced)
        ?: debuggers_new(manager->loop, manager->closers, &manager->debuggers);

    if (error >= 0)
        error = sd_event_add_post(manager->loop, &manager->exit_check, exit_if_done, manager);
    if (error >= 0)
        error = sd_event_source_set_enabled(manager->exit_check, SD_EVENT_OFF);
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
    struct manager *manager = *result = memory_zeroed(1, sizeof(*manager));
    int error;

    manager->loop = loop;
    manager->settings = settings;
    manager->started_ns = clock_now_ns();
    manager->target_cache = target_cache_new();
    if (kernel_open(&manager->kernel, failure))
        return failure->code;
    manager->hooks = hooks_new(manager->kernel);
    manager->calibration = calibration_new(manager->kernel);
    error = join_loop(manager);
    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop: %s", strerror(-error));
    return 0;
}

/*
 * A process dies when it reaches a breakpoint that a killed perfd has left. Adding and removing a
 * probe at the recorded site clears it.
 */
static void clear_process(void *context, pid_t pid, const struct site_place *places, size_t count)
{
    struct manager *manager = context;
    struct target *found = breakpoints_find(pid, places, count);
    struct probe_plan silent = {.pid = pid,
                                .anchor_tid = proc_live_thread(pid),
                                .images = found->images,
                                .image_count = found->image_count,
                                .record_prefix = manager->record_prefix};
    struct failure failure;
    struct probes *probes;
    bool has_any = found->image_count && silent.anchor_tid > 0;

    if (has_any && probes_attach(manager->kernel, &silent, &probes, &failure)) {
        log_error("cannot clear what the last perfd left: %s", failure.message);
    } else if (has_any) {
        log_info("process %d: clearing breakpoints that the last perfd left", pid);
        if (!probes_close_unless_debugged(probes))
            debuggers_keep(manager->debuggers, probes);
    }
    target_free(found);
}

void manager_take_over(struct manager *manager, const char *socket_path)
{
    if (socket_path)
        snprintf(manager->record_prefix, sizeof(manager->record_prefix), "%s.probes.", socket_path);
    else
        strcpy(manager->record_prefix, PRIVATE_RECORD_PREFIX);
    probe_record_take_orphans(manager->record_prefix, clear_process, manager);
    probe_record_take_orphans(PRIVATE_RECORD_PREFIX, clear_process, manager);
}

void manager_stop(struct manager *manager)
{
    if (!manager->stopping)
        manager->cover = cover_place(manager);
    manager->stopping = true;
    for (struct session *session = manager->sessions; session; session = session->next)
        tracee_wake(&session->tracee);
    sd_event_source_set_enabled(manager->exit_check, SD_EVENT_ON);
    exit_if_done(manager->exit_check, manager);
}

void manager_free(struct manager *manager)
{
    sd_event_source_disable_unref(manager->doorbell);
    sd_event_source_disable_unref(manager->hotplug);
    sd_event_source_disable_unref(manager->exit_check);
    pool_free(manager->workers);
    pool_free(manager->queries);
    pool_free(manager->readers);
    pool_free(manager->closers);
    unsliced_free(manager->unsliced);
    changes_free(manager->changes);
    hooks_free(manager->hooks);
    calibration_free(manager->calibration);
    kernel_close(manager->kernel);
    target_cache_free(manager->target_cache);
    debuggers_free(manager->debuggers);
    free(manager);
}

static int join(struct session *session, const struct trace_options *options,
                struct failure *failure)
{
    struct tracee *tracee = &session->tracee;
    struct failure difference;

    if (trace_options_join(&tracee->options, options, &difference))
        return failure_set(failure, -EBUSY,
                           "process %d is already traced %s; `perfctl detach --pid %d` first, or "
                           "leave the option out",
                           tracee->pid, difference.message, tracee->pid);
    tracee->options.any_program |= options->any_program;
    if (!session_has_figures(session) && options->any_program)
        tracee_report(tracee, LIFE_PROBES_STALE);
    else if (!session_has_figures(session) || options->held)
        tracee_report(tracee, LIFE_CODE_CHANGED);
    return 0;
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
    pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return failure_set(failure, -errno, "cannot open process %d: %s", pid, strerror(errno));
    return pidfd < 0 ? session_no_process(pid, failure) : pidfd;
}

int manager_trace(struct manager *manager, pid_t pid, const struct trace_options *options,
                  struct session **result, struct failure *failure)
{
    struct trace_options complete = *options;
    int pidfd;

    *result = session_find(manager, pid);
    if (*result)
        return join(*result, options, failure);
    if (manager->stopping)
        return failure_set(failure, -ESHUTDOWN, "perfd is shutting down");
    pidfd = open_process(pid, failure);
    if (pidfd < 0)
        return pidfd;
    if (!options->events.count)
        complete.events = manager->settings->events;
    return driver_start(manager, pid, pidfd, &complete, result, failure);
}

void manager_listen(struct manager *manager, struct session_listener *listener)
{
    LL_APPEND(manager->listeners, listener);
}
