#include "session/guard.h"

#include "session/arm.h"
#include "session/totals.h"
#include "support/clock.h"
#include "support/log.h"

/* A hit amid other work costs this much of one in the loop that measures it. */
#define COLD_PERCENT 130

uint64_t guard_probe_ns(const struct session *session)
{
    struct hit_counts hits = session->phase == PHASE_TRACING
                                 ? kernel_hits(session->manager->kernel, session->slot)
                                 : session->guard.final_hits;

    return (hits.hits[false] * session->guard.hit_ns[false] +
            hits.hits[true] * session->guard.hit_ns[true]) *
           COLD_PERCENT / 100;
}

static void settle_account(struct session *session)
{
    struct guard *guard = &session->guard;
    double share = session->options.max_overhead_percent / 100;
    uint64_t now_ns = clock_now_ns(), cpu_ns = totals_process_cpu_ns(session);
    uint64_t probe_ns = guard_probe_ns(session);
    uint64_t spent_ns = metric_gain(guard->probe_ns, probe_ns);
    uint64_t passed_ns = now_ns - guard->time_ns;
    uint64_t worked_ns = metric_gain(spent_ns, metric_gain(guard->cpu_ns, cpu_ns));
    double earned_ns = share * (double)(worked_ns > passed_ns ? worked_ns : passed_ns);

    /* The first call earns all of the time since boot, and so starts with full savings. */
    guard->savings_ns += earned_ns - (double)spent_ns;
    if (guard->savings_ns > share * GUARD_SAVINGS_NS)
        guard->savings_ns = share * GUARD_SAVINGS_NS;
    guard->time_ns = now_ns;
    guard->cpu_ns = cpu_ns;
    guard->probe_ns = probe_ns;
}

static int on_pause_over(sd_event_source *source, uint64_t due_us, void *context)
{
    struct session *session = context;

    (void)source, (void)due_us;
    session->guard.pausing = false;
    session->scan_wanted = true;
    session_advance(session);
    return 0;
}

static void lift(struct session *session)
{
    struct guard *guard = &session->guard;
    double debt_ns = -guard->savings_ns * 100 / session->options.max_overhead_percent;

    guard->timer = sd_event_source_disable_unref(guard->timer);
    if (sd_event_add_time_relative(session->manager->loop, &guard->timer, CLOCK_MONOTONIC,
                                   ((uint64_t)debt_ns + GUARD_SAVINGS_NS) / 1000, 1000,
                                   on_pause_over, session) < 0)
        return;
    guard->lifted_percent = session->options.max_overhead_percent;
    if (!guard->lifts++)
        log_info("process %d: its probes cost more than %g%%, so it is traced in bursts",
                 session->pid, session->options.max_overhead_percent);
    guard->pausing = guard->lifted = true;
    arm_lift(session);
    guard->lifted_cpu_ns = totals_process_cpu_ns(session);
}

void guard_choose_limit(struct session *session)
{
    double *limit = &session->options.max_overhead_percent;
    const struct span *span;

    *limit = 0;
    DL_FOREACH(session->spans, span) {
        bool by_user = span == session->attached ? session->attached_by != 0 : span->by_user;

        /* A user cannot thin out what root measures. */
        if (span->max_overhead_percent > 0 && !(by_user && session->options.privileged) &&
            (*limit == 0 || span->max_overhead_percent < *limit))
            *limit = span->max_overhead_percent;
    }
}

void guard_review(struct session *session)
{
    struct guard *guard = &session->guard;
    bool guarded;

    guard_choose_limit(session);
    guarded = session->options.max_overhead_percent > 0;
    if (guarded != !!(session->state->flags & PROCESS_GUARDED)) {
        session->state->flags ^= PROCESS_GUARDED;
        guard->review_due = guarded;
    }
    if (!guarded && guard->pausing) {
        guard->timer = sd_event_source_disable_unref(guard->timer);
        guard->pausing = false;
        session->scan_wanted = true;
    }
    if (!guarded || !guard->review_due || guard->lifted || !session->probes)
        return;
    guard->review_due = false;
    settle_account(session);
    if (guard->savings_ns < 0)
        lift(session);
}

void guard_resumed(struct session *session)
{
    struct guard *guard = &session->guard;

    if (!guard->lifted)
        return;
    guard->lifted = false;
    guard->unseen_cpu_ns += metric_gain(guard->lifted_cpu_ns, totals_process_cpu_ns(session));
    if (session->options.max_overhead_percent > 0)
        settle_account(session);
}
