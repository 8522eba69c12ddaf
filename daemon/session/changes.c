#include "session/changes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/watch.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/timer.h"
#include "session/children.h"
#include "session/parts.h"
#include "session/session.h"

/* The first notice is read at once. Those that follow wait this long, so that perfd wakes seldom.
 */
#define REST_US 5000

struct changes {
    struct manager *manager;
    struct session *followed; /* by pid */
    struct watch *watch;
    sd_event_source *notices;
    sd_event_source *rest;
    uint64_t read_ns;
    struct children *children;
};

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
        children_take_fork(changes->children, notice->pid, notice->parent, followed);
    } else if (notice->kind == NOTICE_EXEC) {
        children_forget(changes->children, notice->pid);
    } else if (notice->kind == NOTICE_CODE && followed) {
        code_mapped(followed, notice->time_ns);
    }
}

static void assume_everything_changed(struct changes *changes)
{
    for (struct session *followed = changes->followed; followed; followed = followed->hh.next)
        code_mapped(followed, MAX(changes->read_ns, followed->coverage.scan_began_ns));
    children_lose(changes->children);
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
    return children_new(manager, &changes->children)
               ?: timer_new(manager->loop, 100, on_rested, changes, &changes->rest);
}

void changes_free(struct changes *changes)
{
    children_free(changes->children);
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
