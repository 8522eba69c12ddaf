#include "session/changes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/watch.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/timer.h"
#include "session/parts.h"
#include "session/session.h"

/* The first notice is read at once. Those that follow wait this long, so that perfd wakes seldom.
 */
#define REST_US 5000

#define BATCH_US 1000000
/* A child that has not run another program by then is taken to be a worker. */
#define SETTLED_NS (250 * NS_PER_MS)
#define CHILDREN_MAX 65536 /* that wait for a batch; past this, all probes are renewed */

/*
 * The forked children of traced processes. A child inherits its parent's breakpoints, and where
 * probes are links it pays for each trap although nothing is recorded. The kernel clears them from
 * all such children when a probe at the same place is removed, so the parent's probes are renewed.
 * That holds up forks on the whole host, so it is done in batches, and not for a child that soon
 * execs or ends.
 */
struct child {
    pid_t pid;
    pid_t ancestor; /* whose breakpoints it has */
    uint64_t born_ns;
    UT_hash_handle hh;
};

struct changes {
    struct manager *manager;
    struct session *followed; /* by pid */
    struct watch *watch;
    sd_event_source *notices;
    sd_event_source *rest;
    uint64_t read_ns;
    struct child *children; /* that wait for a batch */
    sd_event_source *batch;
    bool children_unknown;
};

static void forget(struct changes *changes, struct child *child)
{
    HASH_DEL(changes->children, child); // NOLINT(clang-analyzer-unix.Malloc)
    free(child);
}

static bool has_own_probes(struct manager *manager, pid_t pid, const struct session *ancestor)
{
    const struct session *own = session_find(manager, pid);

    return own && wanted_same(&own->tracee.options.wanted, &ancestor->tracee.options.wanted);
}

static void renew(struct session *session)
{
    if (session_is_tracing(session) && probes_any(session->probes.live))
        tracee_report(&session->tracee, LIFE_PROBES_STALE);
}

/* Returns whether the child needs no further thought. */
static bool review(struct manager *manager, const struct child *child)
{
    struct session *ancestor;

    if (clock_now_ns() - child->born_ns < SETTLED_NS)
        return false;
    if (proc_live_thread(child->pid) < 0)
        return true;
    ancestor = session_find(manager, child->ancestor);
    if (!ancestor || has_own_probes(manager, child->pid, ancestor))
        return true;
    /* It may have saved a breakpoint's byte: see debuggers.h. */
    if (proc_debugger(child->pid))
        return false;
    renew(ancestor);
    return true;
}

static int on_batch(sd_event_source *source, uint64_t due_us, void *context)
{
    struct changes *changes = context;
    struct child *child, *next_child;

    (void)source, (void)due_us;
    HASH_ITER(hh, changes->children, child, next_child) {
        if (review(changes->manager, child))
            forget(changes, child);
    }
    for (struct session *session = changes->manager->sessions; changes->children_unknown && session;
         session = session->next)
        renew(session);
    changes->children_unknown = false;
    if (changes->children)
        timer_start(changes->batch, BATCH_US);
    return 0;
}

static void forget_pid(struct changes *changes, pid_t pid)
{
    struct child *child;

    HASH_FIND_INT(changes->children, &pid, child);
    if (child)
        forget(changes, child);
}

/* Any traced process may have such children. */
static void lose_children(struct changes *changes)
{
    changes->children_unknown = probes_outlive_anchor(changes->manager->kernel);
    timer_ensure(changes->batch, BATCH_US);
}

/* Takes any fork on the host, in order of time. `traced` is the parent's session, or null. */
static void take_fork(struct changes *changes, pid_t child, pid_t parent,
                      const struct session *traced)
{
    struct child *entry, *parents_entry;

    /* A perf uprobe takes itself out of a process that it is not meant for, at the first hit. */
    if (!probes_outlive_anchor(changes->manager->kernel))
        return;
    forget_pid(changes, child); /* an earlier process with that pid */
    HASH_FIND_INT(changes->children, &parent, parents_entry);
    if (!traced && !parents_entry)
        return;
    if (HASH_COUNT(changes->children) == CHILDREN_MAX) {
        lose_children(changes);
        return;
    }
    entry = memory_zeroed(1, sizeof(*entry));
    entry->pid = child;
    entry->ancestor = traced ? parent : parents_entry->ancestor;
    entry->born_ns = clock_now_ns();
    HASH_ADD_INT(changes->children, pid, entry);
    timer_ensure(changes->batch, BATCH_US);
}

static struct session *find(struct changes *changes, pid_t pid)
{
    struct session *followed;

    HASH_FIND_INT(changes->followed, &pid, followed);
    return followed;
}

static void code_mapped(struct session *session, uint64_t time_ns)
{
    const struct target *target = session->probes.target;

    /* A tracer is told by the probe in the loader, before the new code can run. */
    if (time_ns < session->coverage.scan_began_ns ||
        (session->tracee.options.held && (!target || target->has_loader)))
        return;
    coverage_code_mapped(&session->coverage, time_ns);
    tracee_report(&session->tracee, LIFE_CODE_CHANGED);
}

static void take_notice(void *context, const struct notice *notice)
{
    struct changes *changes = context;
    struct session *followed =
        find(changes, notice->kind == NOTICE_FORK ? notice->parent : notice->pid);

    if (notice->kind == NOTICE_FORK) {
        take_fork(changes, notice->pid, notice->parent, followed);
    } else if (notice->kind == NOTICE_EXEC) {
        forget_pid(changes, notice->pid);
    } else if (notice->kind == NOTICE_CODE && followed) {
        code_mapped(followed, notice->time_ns);
    }
}

static void assume_everything_changed(struct changes *changes)
{
    for (struct session *followed = changes->followed; followed; followed = followed->hh.next)
        code_mapped(followed, MAX(changes->read_ns, followed->coverage.scan_began_ns));
    lose_children(changes);
}

void changes_catch_up(struct changes *changes)
{
    uint64_t now_ns = clock_now_ns();

    if (changes->watch && !watch_read(changes->watch, take_notice, changes))
        assume_everything_changed(changes);
    changes->read_ns = now_ns;
}

static int on_notices(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct changes *changes = context;

    (void)fd, (void)events;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    timer_start(changes->rest, REST_US);
    changes_catch_up(changes);
    return 0;
}

static int on_rested(sd_event_source *source, uint64_t due_us, void *context)
{
    struct changes *changes = context;

    (void)source, (void)due_us;
    if (changes->notices)
        sd_event_source_set_enabled(changes->notices, SD_EVENT_ON);
    changes_catch_up(changes);
    return 0;
}

static void unwatch(struct changes *changes)
{
    changes->notices = sd_event_source_disable_unref(changes->notices);
    watch_close(changes->watch);
    changes->watch = NULL;
}

static int watch(struct changes *changes, struct failure *failure)
{
    struct manager *manager = changes->manager;
    int error = watch_open(kernel_cpu_slots(manager->kernel), &changes->watch);

    if (!error)
        error = sd_event_add_io(manager->loop, &changes->notices, watch_fd(changes->watch), EPOLLIN,
                                on_notices, changes);
    if (error >= 0)
        return 0;
    unwatch(changes);
    return failure_set(failure, error, "cannot watch for new libraries and forks: %s",
                       strerror(-error));
}

int changes_new(struct manager *manager, struct changes **result)
{
    struct changes *changes = *result = memory_zeroed(1, sizeof(*changes));

    changes->manager = manager;
    return timer_new(manager->loop, 1000, on_batch, changes, &changes->batch)
               ?: timer_new(manager->loop, 100, on_rested, changes, &changes->rest);
}

void changes_free(struct changes *changes)
{
    struct child *child, *next;

    HASH_ITER(hh, changes->children, child, next)
        forget(changes, child);
    sd_event_source_disable_unref(changes->batch);
    sd_event_source_disable_unref(changes->rest);
    free(changes);
}

int changes_follow(struct changes *changes, struct session *session, struct failure *failure)
{
    struct session *earlier;

    if (!changes->watch) {
        changes->read_ns = clock_now_ns();
        if (watch(changes, failure))
            return failure->code;
    }
    /* A session that has yet to see its process's end may still have the pid. */
    HASH_REPLACE_INT(changes->followed, tracee.pid, session, earlier);
    return 0;
}

void changes_unfollow(struct changes *changes, struct session *session)
{
    if (find(changes, session->tracee.pid) != session)
        return;
    HASH_DEL(changes->followed, session);
    if (!changes->followed)
        unwatch(changes);
}

void changes_rewatch(struct changes *changes)
{
    struct failure failure;

    if (!changes->followed)
        return;
    unwatch(changes);
    if (watch(changes, &failure))
        log_error("%s", failure.message);
    assume_everything_changed(changes);
}
