#include "session/feed.h"

#include <stdlib.h>

#include "kernel/ghc_map.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"
#include "target/ghc_live.h"
#include "target/proc.h"

/* BPF wakes perfd when a ring is this full. */
#define WAKE_DIVISOR 8
/* A ring that reaches that mark again so soon would not last through a stall of perfd. */
#define REFILL_NS (50 * NS_PER_MS)
/* How long a reply waits for a writer that was preempted in the middle of a record. */
#define WRITER_PATIENCE_NS (100 * NS_PER_MS)

struct growing {
    struct job job;
    struct session *session;
    struct ring *ring;
};

size_t feed_first_ring_bytes(const struct manager *manager)
{
    return manager->ring_bytes + RING_BYTES_FIRST <= RING_BYTES_TOTAL ? RING_BYTES_FIRST
                                                                      : RING_BYTES_MIN;
}

int feed_install_ring(const struct session *session, size_t bytes, struct ring **result)
{
    struct ring *ring;
    int error = ring_open(ring_create_map(bytes), bytes, &ring);

    if (error)
        return error;
    error = kernel_set_map(session->manager->kernel, session->slot, SLOT_RING, ring_fd(ring));
    if (error)
        ring_free(ring);
    else
        *result = ring;
    return error;
}

void feed_use_ring(struct session *session, struct ring *ring)
{
    if (session->ring)
        session->manager->ring_bytes -= ring_bytes(session->ring);
    ring_free(session->ring);
    session->ring = ring;
    if (ring) {
        session->manager->ring_bytes += ring_bytes(ring);
        session->state->wake_bytes = ring_bytes(ring) / WAKE_DIVISOR;
    }
}

void feed_plan(struct session *session, const uint64_t marker_cost_ns[THREAD_KIND_COUNT])
{
    const struct ghc_runtime *ghc = session->target->ghc;
    struct model *model = session->model;
    unsigned met = (kernel_has_run_delay(session->manager->kernel) ? NEEDS_RUN_DELAY : 0) |
                   (session->options.whole_process ? NEEDS_WHOLE_PROCESS : 0);

    for (unsigned kind = 0; kind < THREAD_KIND_COUNT; kind++) {
        struct metric_plan *plan = &model->plans[kind];

        if (kind == THREAD_HASKELL && ghc)
            met |= NEEDS_HASKELL | (ghc->no_gc[0] ? 0 : NEEDS_GC) |
                   (ghc->no_alloc[0] ? 0 : NEEDS_ALLOC);
        plan->wanted =
            metrics_possible(met) | METRIC_BIT(METRIC_FAULTS) | METRIC_BIT(METRIC_SWITCHES);
        /* It is what remains of the wall time, so it would hold the pauses. */
        if ((met & NEEDS_HASKELL) && !(met & NEEDS_GC))
            plan->wanted &= ~METRIC_BIT(METRIC_RUNQUEUE);
        plan->counter_count = session->state->counter_count;
        plan->marker_cost_ns = marker_cost_ns[kind];
        if (plan->marker_cost_ns)
            plan->wanted |= METRIC_BIT(METRIC_CORRECTED_WALL) | METRIC_BIT(METRIC_CORRECTED_CPU);
    }
    if (session->options.whole_process && !model->activity)
        model->activity = activity_new();
    if (model->activity)
        activity_set_haskell(model->activity, session->ghc_map_fd >= 0);
}

/* Returns the threads' CPU time. */
static uint64_t read_os_threads(struct session *session, bool baseline, bool seed)
{
    struct model *model = session->model;
    struct proc_thread *threads;
    uint64_t cpu_ns = 0;
    size_t count;

    if (proc_threads(session->pid, &threads, &count))
        return 0;
    /* Had it ended, its pid could be another's by now. */
    if (session_exited(session))
        count = 0;
    for (struct proc_thread *thread = threads; thread < threads + count; thread++) {
        struct thread_key key = {thread->tid, THREAD_OS};

        cpu_ns += thread->cpu_ns;
        model_thread_label(model, key, thread->comm, true);
        model_thread_usage(model, key, &(struct thread_usage){thread->slices, thread->cpu_ns, 0},
                           baseline);
        if (seed && model->activity)
            activity_seed(model->activity, thread->tid, thread->running, thread->cpu_ns,
                          clock_now_ns());
    }
    free(threads);
    return cpu_ns;
}

void feed_begin(struct session *session)
{
    uint64_t threads_ns = read_os_threads(session, true, true) + session->state->exited_cpu_ns,
             process_ns;
    struct span *span;

    if (proc_cpu_ns(session->pid, &process_ns) == 0)
        session->unthreaded_cpu_ns = metric_gain(threads_ns, process_ns);
    /* A span that waited for a program with markers starts with it. */
    DL_FOREACH(session->spans, span)
        span_mark_start(span);
}

void feed_restart(struct session *session)
{
    if (session->model->activity)
        read_os_threads(session, false, true);
}

uint64_t feed_process_cpu_ns(const struct session *session)
{
    uint64_t cpu_ns;

    if (session->phase != PHASE_TRACING)
        return session->final_cpu_ns;
    if (proc_cpu_ns(session->pid, &cpu_ns) == 0)
        return cpu_ns;
    return session->unthreaded_cpu_ns + session->state->exited_cpu_ns;
}

static void take_label(void *context, uint64_t id, const char *label)
{
    model_thread_label(context, (struct thread_key){id, THREAD_HASKELL}, label, true);
}

void feed_old_labels(struct session *session)
{
    if (session->memory_fd >= 0)
        ghc_labels_read(session->memory_fd, session->target->ghc, take_label, session->model);
}

/* Returns whether it got to `end`. */
static bool drain(struct session *session, uint64_t end)
{
    uint64_t lost = __atomic_load_n(&session->state->lost_markers, __ATOMIC_ACQUIRE);
    const void *record;
    size_t bytes;

    model_expect_losses(session->model, lost != session->lost_seen);
    while ((record = ring_next(session->ring, end, &bytes))) {
        if (!model_record(session->model, record, bytes))
            log_error("process %d: ignored a malformed record of %zu bytes", session->pid, bytes);
    }
    if (ring_unread(session->ring, end))
        return false;
    session->lost_seen = lost;
    return true;
}

static void drain_all(struct session *session)
{
    uint64_t end = ring_end(session->ring), deadline_ns = 0;

    while (!drain(session, end)) {
        if (!deadline_ns)
            deadline_ns = clock_now_ns() + WRITER_PATIENCE_NS;
        else if (clock_now_ns() > deadline_ns)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

void feed_ring_filled(struct session *session)
{
    uint64_t now_ns = clock_now_ns(), end;
    size_t bytes;

    if (!session->ring)
        return;
    end = ring_end(session->ring);
    bytes = ring_bytes(session->ring);
    if (ring_unread(session->ring, end) >= bytes / WAKE_DIVISOR) {
        bool pressed = now_ns - session->last_fill_ns < REFILL_NS ||
                       ring_unread(session->ring, end) > bytes / 2;

        session->last_fill_ns = now_ns;
        session->grow_wanted |= pressed && bytes < RING_BYTES_GROWN &&
                                session->manager->ring_bytes + RING_BYTES_GROWN <= RING_BYTES_TOTAL;
    }
    drain(session, end);
}

static void run_growing(struct job *job)
{
    struct growing *growing = (struct growing *)job;

    feed_install_ring(growing->session, RING_BYTES_GROWN, &growing->ring);
}

static void finish_growing(struct job *job)
{
    struct growing *growing = (struct growing *)job;
    struct session *session = growing->session;

    /* No program writes to the old ring any more, and all that it holds came first. */
    if (growing->ring) {
        uint64_t lost_seen = session->lost_seen;

        drain_all(session);
        session->lost_seen = lost_seen;
        feed_use_ring(session, growing->ring);
    }
    free(growing);
    session->grow_wanted = false;
    drain(session, ring_end(session->ring));
    session->task = TASK_NONE;
    session_advance(session);
}

void feed_grow(struct session *session)
{
    struct growing *growing = memory_zeroed(1, sizeof(*growing));

    *growing = (struct growing){{.run = run_growing, .done = finish_growing}, session, NULL};
    session->task = TASK_GROW;
    pool_submit(session->manager->closers, &growing->job);
}

void feed_while_growing(struct session *session)
{
    uint64_t end = ring_end(session->ring);

    /* Once BPF has moved on, it is the new ring that rings, and it would do so for every record. */
    if (!ring_unread(session->ring, end))
        return;
    __atomic_fetch_and(&session->state->attention, ~ATTENTION_RING, __ATOMIC_ACQ_REL);
    drain(session, end);
}

static void take_ghc_thread(void *context, uint64_t id, const struct ghc_thread *thread)
{
    struct thread_usage usage = {thread->slices, thread->meters[METER_CPU],
                                 thread->meters[METER_ALLOC]};

    model_thread_usage(context, (struct thread_key){id, THREAD_HASKELL}, &usage, false);
}

void feed_catch_up(struct session *session)
{
    if (session->ring && session->phase == PHASE_TRACING)
        drain(session, ring_end(session->ring));
}

void feed_settle(struct session *session)
{
    if (!session->ring || !session->traceable || session->phase != PHASE_TRACING)
        return;
    drain_all(session);
    if (session->ghc_map_fd >= 0)
        ghc_map_read(session->ghc_map_fd, take_ghc_thread, session->model);
    read_os_threads(session, false, false);
}

void feed_end_program(struct session *session)
{
    feed_settle(session);
    model_end_program(session->model);
}
