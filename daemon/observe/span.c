#include "observe/span.h"

#include <stdlib.h>

#include <perfd/detail.h>

#include "lib/clock.h"
#include "lib/memory.h"

static void start_at(struct span *span, struct process_totals now)
{
    span->start = now;
    /* A pause that is under way is one of this span's. */
    span->start.pauses -= session_guard(span->session)->lifted;
    span->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
}

void span_mark_start(struct span *span)
{
    start_at(span, session_totals(span->session));
}

/* Every hold is a span's. */
struct span *span_first(const struct session *session)
{
    return (struct span *)session_holds(session);
}

struct span *span_next(const struct span *span)
{
    return (struct span *)span->hold.next;
}

bool span_sees_markers(const struct span *span)
{
    return !(span->hold.unneeded_detail & DETAIL_MARKERS);
}

struct span *span_first_of_windows(const struct session *session)
{
    struct span *span = span_first(session);

    while (span && !span_sees_markers(span))
        span = span_next(span);
    return span ?: span_first(session);
}

static void on_figures_begin(void *context, struct session *session)
{
    (void)context;
    for (struct span *span = span_first(session); span; span = span_next(span))
        span_mark_start(span);
}

struct session_listener span_listener = {.on[SESSION_FIGURES_BEGIN] = on_figures_begin};

struct span *span_open(struct session *session, bool by_user, double max_overhead_percent,
                       unsigned unneeded_detail)
{
    static uint64_t last_id;
    struct span *span = memory_zeroed(1, sizeof(*span));

    session_settle(session);
    span->hold = (struct hold){.by_user = by_user,
                               .max_overhead_percent = max_overhead_percent,
                               .unneeded_detail = unneeded_detail};
    span->id = ++last_id;
    span->session = session;
    span->tally = model_add_tally(session_model(session));
    span_mark_start(span);
    session_hold(session, &span->hold);
    return span;
}

void span_observe(struct span *span, struct observer *observer)
{
    struct observer *old = span->observer;

    session_swap_observer(span->session, old, observer);
    span->observer = observer;
    if (old)
        old->destroy(old);
}

void span_close(struct span *span)
{
    span_observe(span, NULL);
    model_remove_tally(session_model(span->session), span->tally);
    session_release(span->session, &span->hold);
    free(span);
}

static struct process_totals totals_since(const struct process_totals *start,
                                          struct process_totals now)
{
    struct process_totals since = {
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
        .gc_unmeasured_ns = metric_gain(start->gc_unmeasured_ns, now.gc_unmeasured_ns),
        .lost_pauses = now.lost_pauses - start->lost_pauses,
    };

    for (size_t i = 0; i < HTTP_COUNTS; i++)
        since.http_counts[i] = now.http_counts[i] - start->http_counts[i];
    return since;
}

struct process_totals span_totals(const struct span *span)
{
    return totals_since(&span->start, session_totals(span->session));
}

struct process_totals span_take_totals(struct span *span)
{
    struct process_totals now = session_totals(span->session),
                          gain = totals_since(&span->start, now);

    start_at(span, now);
    return gain;
}

unsigned span_missing(const struct span *span)
{
    return outages_during(&session_model(span->session)->outages, span->start.time_ns,
                          session_now_ns(span->session));
}
