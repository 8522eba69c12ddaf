#include "session/switching.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/log.h"
#include "lib/memory.h"
#include "runtime/marker_switch.h"
#include "runtime/undo.h"

enum switch_action {
    SWITCH_READ,
    SWITCH_SET,
    SWITCH_CLEAR,
};

struct switch_access {
    struct job job;
    struct switching *switching;
    enum switch_action action;
    int memory_fd; /* its own, as an exec closes the session's */
    uint64_t address;
    bool is_ours; /* perfd has set it, or is about to */
    bool on;
    int error;
    int undo_error;
};

static void run_job(struct job *job)
{
    struct switch_access *access = (struct switch_access *)job;
    const struct switching *switching = access->switching;

    if (access->error)
        return;
    if (access->is_ours)
        access->undo_error = undo_remember(switching->tracee->slot, switching->tracee->pid,
                                           access->memory_fd, access->address);
    if (access->action == SWITCH_READ)
        access->error = marker_switch_get(access->memory_fd, access->address, &access->on);
    else
        access->error = marker_switch_set(switching->tracee->pid, access->memory_fd,
                                          access->address, access->on);
    if (access->action == SWITCH_CLEAR)
        undo_forget(switching->tracee->slot);
}

static void start_job(struct switching *switching, enum switch_action action, uint64_t address);

static bool should_set(const struct switching *switching)
{
    /* A held process is stopped again once its runtime has read its own flags. */
    return switching->tracee->options.enable_ghc_events && !switching->on &&
           !(switching->tracee->options.held &&
             (switching->tracee->state->flags & PROCESS_AWAIT_RUNTIME));
}

/* Returns whether the job goes on. */
static bool take_result(struct switching *switching, const struct switch_access *access)
{
    if (access->undo_error)
        log_error("process %d: cannot start " UNDO_NAME " (%s), so %s stay on if perfd is killed",
                  switching->tracee->pid, strerror(-access->undo_error), switching->name);
    if (!access->error)
        switching->on = access->on;
    if (access->action == SWITCH_READ) {
        if (access->error || !should_set(switching))
            return false;
        /* Saved first, so that the next perfd knows of it whenever this one dies. */
        switching->written = true;
        switching->address = access->address;
        tracee_tell(switching->tracee, SESSION_CHANGED);
        start_job(switching, SWITCH_SET, access->address);
        return true;
    }
    if (!access->error)
        log_info("process %d: turned %s %s", switching->tracee->pid, switching->name,
                 access->on ? "on" : "off again");
    else if (access->error != -ESRCH)
        log_error("process %d: cannot switch %s: %s", switching->tracee->pid, switching->name,
                  strerror(-access->error));
    if (access->action == SWITCH_CLEAR) {
        switching->written = false;
        tracee_tell(switching->tracee, SESSION_CHANGED);
    }
    return false;
}

static void finish_job(struct job *job)
{
    struct switch_access *access = (struct switch_access *)job;
    struct switching *switching = access->switching;

    if (switching->memory_fd < 0 || !take_result(switching, access))
        tracee_report(switching->tracee, LIFE_JOB_DONE);
    if (access->memory_fd >= 0)
        close(access->memory_fd);
    free(access);
}

static void start_job(struct switching *switching, enum switch_action action, uint64_t address)
{
    struct switch_access *access = memory_zeroed(1, sizeof(*access));

    *access = (struct switch_access){
        .job = {.run = run_job, .done = finish_job},
        .switching = switching,
        .action = action,
        .memory_fd = fcntl(switching->memory_fd, F_DUPFD_CLOEXEC, 0),
        .address = address,
        .is_ours = switching->written && action != SWITCH_CLEAR,
        .on = action == SWITCH_SET,
    };
    access->error = access->memory_fd < 0 ? -errno : 0;
    pool_submit(switching->tracee->manager->workers, &access->job);
}

static bool has_switch(const struct switching *switching, const struct target *target)
{
    return target_runtime(target)->switch_address && switching->memory_fd >= 0;
}

void switching_want_check(struct switching *switching, const struct target *target)
{
    if (has_switch(switching, target))
        tracee_report(switching->tracee, LIFE_RUNTIME_CHANGED);
}

void switching_check(struct switching *switching, const struct target *target)
{
    if (has_switch(switching, target))
        start_job(switching, SWITCH_READ, target_runtime(target)->switch_address);
    else
        tracee_report(switching->tracee, LIFE_JOB_DONE);
}

void switching_begin(struct switching *switching, int memory_fd, const struct target *target)
{
    if (switching->memory_fd >= 0)
        close(switching->memory_fd);
    switching->memory_fd = memory_fd;
    switching->name = target_runtime(target)->ops->switch_name;
    if (target_runtime(target)->switch_address)
        switching->tracee->state->flags |= PROCESS_AWAIT_RUNTIME;
    /* What an earlier perfd saved may be of a program that the process has since left. */
    switching->written &= switching->address == target_runtime(target)->switch_address;
    switching_want_check(switching, target);
}

void switching_runtime_started(struct switching *switching, const struct target *target)
{
    switching->tracee->state->flags &= ~PROCESS_AWAIT_RUNTIME;
    switching_want_check(switching, target);
}

bool switching_can_restore(const struct switching *switching)
{
    return switching->written && switching->memory_fd >= 0;
}

void switching_restore(struct switching *switching)
{
    /* Whoever joins the session meanwhile asks for it anew. */
    switching->tracee->options.enable_ghc_events = false;
    start_job(switching, SWITCH_CLEAR, switching->address);
}

void switching_forget(struct switching *switching)
{
    if (switching->memory_fd >= 0)
        close(switching->memory_fd);
    switching->memory_fd = -1;
    switching->written = false;
    switching->tracee->state->flags &= ~PROCESS_AWAIT_RUNTIME;
}
