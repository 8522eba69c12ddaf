#include "session/span.h"

#include <stdlib.h>

#include "session/feed.h"
#include "session/guard.h"
#include "session/totals.h"
#include "support/clock.h"
#include "support/memory.h"

static struct process_totals totals_now(const struct session *session)
{
    const struct process_state *state = session->state;
    uint64_t now_ns = session->phase == PHASE_TRACING ? clock_now_ns() : session->ended_ns;
    const struct guard *guard = &session->guard;
    uint64_t cpu_ns = totals_process_cpu_ns(session);
    uint64_t paused_cpu_ns =
        guard->unseen_cpu_ns + (guard->lifted ? metric_gain(guard->lifted_cpu_ns, cpu_ns) : 0);

    return (struct process_totals){
        .time_ns = now_ns,
        .blind_ns = session_blind_ns(session, now_ns),
        .cpu_ns = metric_gain(paused_cpu_ns, cpu_ns),
        .probe_ns = guard_probe_ns(session),
        .pauses = guard->lifts,
        .paused_cpu_ns = paused_cpu_ns,
        .lost_markers = state->lost_markers + session->model->dropped_markers,
        .lost_records = state->lost_records,
        .layout_errors = state->layout_errors,
        .gc_count = state->gc_count,
        .gc_ns = state->gc_ns,
    };
}

static void start_at(struct span *span, struct process_totals now)
{
    span->start = now;
    /* A pause that is under way is one of this span's. */
    span->start.pauses -= span->session->guard.lifted;
    span->start_unix_ns = clock_ns(CLOCK_REALTIME);
}

void span_mark_start(struct span *span)
{
    start_at(span, totals_now(span->session));
}

struct span *span_open(struct session *session)
{
    struct span *span = memory_zeroed(1, sizeof(*span));

    feed_settle(session);
    span->id = ++session->manager->last_span_id;
    span->session = session;
    span->tally = model_add_tally(session->model);
    span_mark_start(span);
    DL_APPEND(session->spans, span);
    return span;
}

void span_observe(struct span *span, struct observer *observer)
{
    struct session *session = span->session;
    struct observer *old = span->observer;
    uint32_t flags = 0;

    if (old)
        DL_DELETE(session->model->observers, old);
    if (observer)
        DL_APPEND(session->model->observers, observer);
    span->observer = observer;
    DL_FOREACH(session->model->observers, observer)
        flags |= observer->process_flags;
    session->state->flags = (session->state->flags & ~PROCESS_OBSERVED) | flags;
    if (old)
        old->destroy(old);
}

void span_close(struct span *span)
{
    span_observe(span, NULL);
    model_remove_tally(span->session->model, span->tally);
    DL_DELETE(span->session->spans, span);
    free(span);
}

static struct process_totals totals_since(const struct process_totals *start,
                                          struct process_totals now)
{
    return (struct process_totals){
        .time_ns = metric_gain(start->time_ns, now.time_ns),
        .blind_ns = metric_gain(start->blind_ns, now.blind_ns),
        .cpu_ns = metric_gain(start->cpu_ns, now.cpu_ns),
        .probe_ns = metric_gain(start->probe_ns, now.probe_ns),
        .pauses = now.pauses - start->pauses,
        .paused_cpu_ns = metric_gain(start->paused_cpu_ns, now.paused_cpu_ns),
        .lost_markers = now.lost_markers - start->lost_markers,
        .lost_records = now.lost_records - start->lost_records,
        .layout_errors = now.layout_errors - start->layout_errors,
        .gc_count = now.gc_count - start->gc_count,
        .gc_ns = now.gc_ns - start->gc_ns,
    };
}

struct process_totals span_totals(const struct span *span)
{
    return totals_since(&span->start, totals_now(span->session));
}

struct process_totals span_take_totals(struct span *span)
{
    struct process_totals now = totals_now(span->session), gain = totals_since(&span->start, now);

    start_at(span, now);
    return gain;
}
