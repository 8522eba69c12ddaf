#include "session/children.h"

#include <stdlib.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/timer.h"
#include "session/parts.h"
#include "session/session.h"

#define BATCH_US 1000000
/* A child that has not run another program by then is taken to be a worker. */
#define SETTLED_NS (250 * NS_PER_MS)
#define CHILDREN_MAX 65536 /* that wait for a batch; past this, all probes are renewed */

struct child {
    pid_t pid;
    pid_t ancestor; /* whose breakpoints it has */
    uint64_t born_ns;
    UT_hash_handle hh;
};

struct children {
    struct manager *manager;
    struct child *waiting; /* for a batch */
    sd_event_source *batch;
    bool unknown;
};

static void forget(struct children *children, struct child *child)
{
    HASH_DEL(children->waiting, child); // NOLINT(clang-analyzer-unix.Malloc)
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
    struct children *children = context;
    struct child *child, *next_child;

    (void)source, (void)due_us;
    HASH_ITER(hh, children->waiting, child, next_child) {
        if (review(children->manager, child))
            forget(children, child);
    }
    for (struct session *session = children->manager->sessions; children->unknown && session;
         session = session->next)
        renew(session);
    children->unknown = false;
    if (children->waiting)
        timer_start(children->batch, BATCH_US);
    return 0;
}

void children_forget(struct children *children, pid_t pid)
{
    struct child *child;

    HASH_FIND_INT(children->waiting, &pid, child);
    if (child)
        forget(children, child);
}

void children_lose(struct children *children)
{
    children->unknown = probes_outlive_anchor(children->manager->kernel);
    timer_ensure(children->batch, BATCH_US);
}

void children_take_fork(struct children *children, pid_t child, pid_t parent,
                        const struct session *traced)
{
    struct child *entry, *parents_entry;

    /* A perf uprobe takes itself out of a process that it is not meant for, at the first hit. */
    if (!probes_outlive_anchor(children->manager->kernel))
        return;
    children_forget(children, child); /* an earlier process with that pid */
    HASH_FIND_INT(children->waiting, &parent, parents_entry);
    if (!traced && !parents_entry)
        return;
    if (HASH_COUNT(children->waiting) == CHILDREN_MAX) {
        children_lose(children);
        return;
    }
    entry = memory_zeroed(1, sizeof(*entry));
    entry->pid = child;
    entry->ancestor = traced ? parent : parents_entry->ancestor;
    entry->born_ns = clock_now_ns();
    HASH_ADD_INT(children->waiting, pid, entry);
    timer_ensure(children->batch, BATCH_US);
}

int children_new(struct manager *manager, struct children **result)
{
    struct children *children = *result = memory_zeroed(1, sizeof(*children));

    children->manager = manager;
    return timer_new(manager->loop, 1000, on_batch, children, &children->batch);
}

void children_free(struct children *children)
{
    HASH_RELEASE(children->waiting, free);
    sd_event_source_disable_unref(children->batch);
    free(children);
}
