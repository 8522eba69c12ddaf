#include "observe/vitals.h"

#include "lib/proc.h"
#include "model/window.h"

#define ENDED "the process is no longer traced"
#define LEFT_OUT "collections were not probed, to limit the cost; --max-overhead off keeps them"

static bool is_blind(const struct session *session)
{
    return session_coverage(session)->blind_since_ns || session_guard(session)->lifted;
}

static void read_pauses(const struct span *span, const struct process_totals *totals,
                        struct health *health)
{
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++)
        stat_merge(&health->pauses[kind], &span->tally->pauses[kind]);
    health->unmeasured_ns = totals->gc_unmeasured_ns;
    health->lost_pauses = totals->lost_pauses;
    if (totals->gc_count || !totals->time_ns || totals->gc_unmeasured_ns < totals->time_ns)
        health_set(health, HEALTH_PAUSES, 0, 0);
    else
        health_explain(health, HEALTH_PAUSES, LEFT_OUT);
}

/* After a time without probes, the last major collection that was seen may not be the last. */
static void read_live(const struct session *session, uint64_t now_ns, struct health *health)
{
    const struct process_state *state = session_state(session);
    const char *why_not = session_gauges(session)->last.no_live_bytes;
    uint64_t live_ns = __atomic_load_n(&state->live_ns, __ATOMIC_ACQUIRE);

    if (why_not)
        health_explain(health, HEALTH_LIVE, why_not);
    else if ((state->missing_detail & DETAIL_COLLECTIONS) || session_guard(session)->lifted)
        health_explain(health, HEALTH_LIVE, LEFT_OUT);
    else if (!live_ns)
        health_explain(health, HEALTH_LIVE, "no major collection has been seen since the attach");
    else if (live_ns < state->epoch_ns ||
             (outages_during(&session_model(session)->outages, live_ns, now_ns) &
              DETAIL_COLLECTIONS))
        health_explain(health, HEALTH_LIVE,
                       "no major collection has been seen since the probes came back");
    else
        health_set(health, HEALTH_LIVE, state->live_bytes, metric_gain(live_ns, now_ns));
}

static void read_gauge(struct health *health, enum health_part part, struct runtime_gauge gauge,
                       uint64_t read_ns, uint64_t now_ns)
{
    if (!read_ns)
        health_explain(health, part, "its first reading is still under way");
    else if (gauge.why_not)
        health_explain(health, part, gauge.why_not);
    else
        health_set(health, part, gauge.value, metric_gain(read_ns, now_ns));
}

static void read_open(const struct span *span, uint64_t now_ns, struct health *health)
{
    const struct model *model = session_model(span->session);

    if (!span_sees_markers(span) || is_blind(span->session)) {
        health_explain(health, HEALTH_OPEN, "markers have no probes at present");
        return;
    }
    health_set(health, HEALTH_OPEN, 0, 0);
    for (const struct window *window = model->by_age; window; window = window->newer) {
        /* A numbered window whose thread has ended counts as unclosed already. */
        if (window->part || !(window->thread || window->request))
            continue;
        if (window_spans_loss(model, window))
            health->uncertain++;
        else
            health_add_open(health, window_view_of(window).name, 1,
                            metric_gain(window_start_ns(window), now_ns), HEALTH_AT_ONCE);
    }
}

static void read_collector(const struct span *span, const struct process_totals *totals,
                           uint64_t now_ns, struct health *health)
{
    const char *why_not =
        target_why_unmet(session_program(span->session), NEEDS_GC | NEEDS_GENERATIONS);

    if (why_not) {
        health->unmeasured_ns = totals->time_ns;
        health_explain(health, HEALTH_PAUSES, why_not);
        health_explain(health, HEALTH_LIVE, why_not);
    } else {
        read_pauses(span, totals, health);
        read_live(span->session, now_ns, health);
    }
}

void vitals_read(const struct span *span, const struct process_totals *totals,
                 struct health *health)
{
    const struct session *session = span->session;
    const struct gauges *gauges = session_gauges(session);
    bool has_heap = target_traced_runtime(session_program(session))->ops->read_gauges;
    uint64_t now_ns = session_now_ns(session), count;

    *health = (struct health){0};
    if (has_heap)
        read_collector(span, totals, now_ns, health);
    if (!session_is_tracing(session) || session_exited(session) || (has_heap && !gauges->job)) {
        health_explain(health, HEALTH_OPEN, ENDED);
        health_explain(health, HEALTH_THREADS, ENDED);
        if (has_heap)
            health_explain(health, HEALTH_HEAP, ENDED);
        return;
    }
    read_open(span, now_ns, health);
    if (has_heap) {
        read_gauge(health, HEALTH_HEAP, gauges->last.heap, gauges->heap_ns, now_ns);
        read_gauge(health, HEALTH_THREADS, gauges->last.threads, gauges->threads_ns, now_ns);
    } else if (proc_thread_count(session_pid(session), &count) == 0) {
        health_set(health, HEALTH_THREADS, count, 0);
    } else {
        health_explain(health, HEALTH_THREADS, ENDED);
    }
}
