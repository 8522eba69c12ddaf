#include "session/feed.h"

#include <stdlib.h>

#include "session/profile.h"
#include "session/totals.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

/* BPF wakes perfd when a ring is this full. */
#define WAKE_DIVISOR 8
/* A ring that reaches that mark again so soon would not last through a stall of perfd. */
#define REFILL_NS (50 * NS_PER_MS)
/* One ring is read for this long, and then the other rings and the clients have their turn. */
#define TURN_NS (2 * NS_PER_MS)
#define RECORDS_PER_CLOCK_READ 64
/* For a writer that was preempted in the middle of a record: between looks, and at most. */
#define WRITER_WAIT_US 200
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

/* Reads up to `end`, or until `deadline_ns`. Returns whether it got there. */
static bool drain(struct session *session, uint64_t end, uint64_t deadline_ns)
{
    uint64_t lost = __atomic_load_n(&session->state->lost_markers, __ATOMIC_ACQUIRE);
    const void *record;
    size_t bytes;

    model_expect_losses(session->model, lost != session->lost_seen);
    for (unsigned count = 1; (record = ring_next(session->ring, end, &bytes)); count++) {
        if (!model_record(session->model, record, bytes))
            log_error("process %d: ignored a malformed record of %zu bytes", session->pid, bytes);
        if (count % RECORDS_PER_CLOCK_READ == 0 && clock_now_ns() > deadline_ns)
            return false;
    }
    if (ring_unread(session->ring, end))
        return false;
    session->lost_seen = lost;
    return true;
}

void feed_drain_all(struct session *session)
{
    uint64_t end = ring_end(session->ring), deadline_ns = 0;

    while (!drain(session, end, UINT64_MAX)) {
        if (!deadline_ns)
            deadline_ns = clock_now_ns() + WRITER_PATIENCE_NS;
        else if (clock_now_ns() > deadline_ns)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

static int on_turn(sd_event_source *source, uint64_t due_us, void *context)
{
    struct session *session = context;

    (void)source, (void)due_us;
    feed_catch_up(session);
    session_advance(session);
    return 0;
}

void feed_catch_up(struct session *session)
{
    uint64_t deadline_ns = clock_now_ns() + TURN_NS;

    if (!session->ring || session->phase != PHASE_TRACING)
        return;
    if (drain(session, ring_end(session->ring), deadline_ns)) {
        totals_reap(session, false);
        return;
    }
    /* Out of time, or at a record whose writer was preempted. */
    session->turn_source = sd_event_source_disable_unref(session->turn_source);
    sd_event_add_time_relative(session->manager->loop, &session->turn_source, CLOCK_MONOTONIC,
                               clock_now_ns() > deadline_ns ? 0 : WRITER_WAIT_US, 1, on_turn,
                               session);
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
    feed_catch_up(session);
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

    session->manager->ring_bytes -= RING_BYTES_GROWN;
    /* No program writes to the old ring any more, and all that it holds came first. */
    if (growing->ring) {
        uint64_t lost_seen = session->lost_seen;

        feed_drain_all(session);
        session->lost_seen = lost_seen;
        feed_use_ring(session, growing->ring);
        for (struct waiter *waiter = session->waiters; waiter; waiter = waiter->next)
            waiter->ring_end = ring_end(session->ring);
    }
    free(growing);
    session->grow_wanted = false;
    feed_catch_up(session);
    session->task = TASK_NONE;
    session_advance(session);
}

void feed_grow(struct session *session)
{
    struct growing *growing = memory_zeroed(1, sizeof(*growing));

    *growing = (struct growing){{.run = run_growing, .done = finish_growing}, session, NULL};
    session->task = TASK_GROW;
    session->manager->ring_bytes += RING_BYTES_GROWN; /* reserved until the job is done */
    pool_submit(session->manager->closers, &growing->job);
}

void feed_while_growing(struct session *session)
{
    uint64_t end = ring_end(session->ring);

    /* Once BPF has moved on, it is the new ring that rings, and it would do so for every record. */
    if (!ring_unread(session->ring, end))
        return;
    __atomic_fetch_and(&session->state->attention, ~ATTENTION_RING, __ATOMIC_ACQ_REL);
    feed_catch_up(session);
}

void feed_settle(struct session *session)
{
    feed_catch_up(session);
    totals_update(session);
}

void feed_finish(struct session *session)
{
    if (session->ring && session->phase == PHASE_TRACING)
        feed_drain_all(session);
    totals_update(session);
}

void feed_end_program(struct session *session)
{
    feed_finish(session);
    profile_end_program(session);
    model_end_program(session->model);
}
