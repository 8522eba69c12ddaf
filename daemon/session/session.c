#include "session/session.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/timer.h"
#include "session/http_demand.h"
#include "session/parts.h"
#include "session/unsliced.h"

struct session *session_find(const struct manager *manager, pid_t pid)
{
    struct session *session;

    DL_FOREACH(manager->sessions, session) {
        if (session->tracee.pid == pid && session_is_tracing(session) && !session_exited(session))
            return session;
    }
    return NULL;
}

int session_no_process(pid_t pid, struct failure *failure)
{
    return failure_set(failure, -ESRCH, "no such process: %d; check the pid with ps or pgrep", pid);
}

void session_wait(struct session *session, enum wait_for reason, struct waiter *waiter)
{
    waiter->reason = reason;
    life_add_waiter(&session->tracee.life, waiter, feed_end(&session->feed));
    if (reason == WAIT_PROBES && tracee_is_traced(&session->tracee))
        http_demand_review(&session->tracee, session->holds, &session->has_http);
    session_review_limit(session);
    /* It also waits for the probes that its own coming has asked for. */
    life_remove_waiter(&session->tracee.life, waiter);
    life_add_waiter(&session->tracee.life, waiter, feed_end(&session->feed));
    if (reason == WAIT_PROBES)
        switching_want_check(&session->switching, session->probes.target);
    session_catch_up(session);
    tracee_wake(&session->tracee);
}

void session_cancel_wait(struct session *session, struct waiter *waiter)
{
    life_remove_waiter(&session->tracee.life, waiter);
    tracee_wake(&session->tracee);
}

void session_hold(struct session *session, struct hold *hold)
{
    DL_APPEND(session->holds, hold);
    session_review_limit(session);
}

/* The limit is reviewed later, so that a hold can be replaced without ending a pause. */
void session_release(struct session *session, struct hold *hold)
{
    DL_DELETE(session->holds, hold);
    tracee_wake(&session->tracee);
}

bool session_is_wanted(const struct session *session)
{
    const struct waiter *waiter;

    DL_SEARCH_SCALAR(session->tracee.life.waiters, waiter, reason, WAIT_PROBES);
    return waiter || session->holds;
}

void session_review_limit(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    struct demand demand = demand_of(session->holds, tracee->life.waiters);
    double limit = demand.max_overhead_percent;

    if (!tracee_is_traced(tracee))
        return;
    tracee->options.max_overhead_percent = limit;
    if (session_is_wanted(session)) {
        session->probes.unneeded_detail = demand.unneeded_detail;
        probe_set_skip_markers(&session->probes, demand.skips_markers);
    }
    unsliced_review(session);
    /* At once, since hits that write no record bring no other occasion for a review. */
    if ((limit > 0) != !!(tracee->state->flags & PROCESS_GUARDED))
        tracee->state->flags ^= PROCESS_GUARDED;
    if (limit != session->guard.percent) {
        guard_set_limit(&session->guard, limit);
        tracee_report(tracee, LIFE_COST_CHANGED);
    }
    probe_set_leave_out(&session->probes, session->guard.too_costly);
    if (limit == OVERHEAD_UNLIMITED && tracee->life.pausing) {
        timer_stop(session->pause_timer);
        tracee_report(tracee, LIFE_PAUSE_OVER);
    }
}

bool session_catch_up(struct session *session)
{
    if (!session->feed.ring || !session_is_tracing(session))
        return true;
    do {
        if (!feed_read(&session->feed))
            return false;
        totals_finish_reaping(&session->totals);
    } while (totals_begin_reaping(&session->totals, false));
    return true;
}

void session_settle(struct session *session)
{
    session_catch_up(session);
    if (!session->probes.has_figures || !session_is_tracing(session))
        return;
    if (totals_begin_reaping(&session->totals, true))
        session_catch_up(session);
    totals_update(&session->totals);
}

void session_swap_observer(struct session *session, struct observer *old, struct observer *new)
{
    struct tracee *tracee = &session->tracee;
    const struct observer *observer;
    uint32_t flags = 0, changed;

    if (old)
        DL_DELETE(tracee->model->observers, old);
    if (new)
        DL_APPEND(tracee->model->observers, new);
    DL_FOREACH(tracee->model->observers, observer)
        flags |= observer->process_flags;
    changed = tracee->state->flags ^ flags;
    tracee->state->flags = (tracee->state->flags & ~PROCESS_OBSERVED) | flags;
    if ((changed & PROCESS_ALLOCATIONS) && tracee_is_traced(tracee))
        tracee_report(tracee, LIFE_CODE_CHANGED);
}

void session_refresh_identity(struct session *session)
{
    const struct identity *old = &session->identity;
    struct identity now;

    if (!session_is_tracing(session) || identity_read(session->tracee.pid, &now) ||
        now.start_ticks != old->start_ticks || session_exited(session))
        return;
    session->changed_hands |= now.uid != old->uid || now.gid != old->gid ||
                              now.plain != old->plain || now.user_namespace != old->user_namespace;
    session->identity = now;
}

struct session_status session_status(const struct session *session)
{
    const struct probe_set *set = &session->probes;
    const struct ring *ring = session_is_tracing(session) ? session->feed.ring : NULL;

    return (struct session_status){.target = set->target,
                                   .counters = set->has_counters ? &set->counters : NULL,
                                   .scan_failure = &set->scan_failure,
                                   .probed = set->live != NULL,
                                   .has_probes = probes_any(set->live),
                                   .met_debugger = set->met_debugger,
                                   .changed_hands = session->changed_hands,
                                   .slot = session->tracee.slot,
                                   .threads = &session->totals.threads,
                                   .ring_bytes = ring ? ring_bytes(ring) : 0,
                                   .started_ns = session->started_ns};
}

struct session_detail session_detail(const struct session *session)
{
    const struct process_state *state = session->tracee.state;

    return (struct session_detail){state->missing_detail,
                                   state->missing_detail & ~session->probes.unneeded_detail,
                                   state->detail_changes, session->probes.detail_held_back};
}

uint64_t session_marker_cost_ns(const struct session *session)
{
    const struct model *model = session->tracee.model;

    if (session->tracee.options.http && !model->has_marked)
        return 0;
    return model->plans[THREAD_HASKELL].marker_cost_ns ?: model->plans[THREAD_OS].marker_cost_ns;
}

struct guard_reading session_read_cost(const struct session *session)
{
    return (struct guard_reading){session_now_ns(session), totals_cpu_ns(&session->totals),
                                  totals_spending(&session->totals)};
}

struct process_totals session_totals(const struct session *session)
{
    const struct process_state *state = session->tracee.state;
    struct guard_reading now = session_read_cost(session);
    uint64_t paused_cpu_ns = guard_paused_cpu_ns(&session->guard, now.cpu_ns);
    struct process_totals totals = {
        .time_ns = now.time_ns,
        .blind_ns = coverage_blind_ns(&session->coverage, now.time_ns),
        .cpu_ns = metric_gain(paused_cpu_ns, now.cpu_ns),
        .probe_ns = guard_total_ns(&now.spent),
        .pauses = session->guard.lifts,
        .paused_cpu_ns = paused_cpu_ns,
        .lost_markers = state->lost_markers + session->tracee.model->dropped_markers,
        .lost_records = state->lost_records,
        .layout_errors = state->layout_errors,
        .gc_count = state->gc_count,
        .gc_ns = state->gc_ns,
        .lost_pauses = state->lost_pauses,
    };

    totals.gc_unmeasured_ns = totals.blind_ns + session->gc_outage.total_ns;
    if (state->missing_detail & DETAIL_COLLECTIONS)
        totals.gc_unmeasured_ns += metric_gain(session->gc_outage.since_ns,
                                               coverage_seen_ns(&session->coverage, now.time_ns));
    memcpy(totals.http_counts, state->http_counts, sizeof(totals.http_counts));
    return totals;
}

void session_tell(struct session *session, enum session_event event)
{
    tracee_tell(&session->tracee, event);
}

struct session *session_next(const struct session *session)
{
    return session->next;
}

struct hold *session_holds(const struct session *session)
{
    return session->holds;
}

void session_set_changed_hands(struct session *session)
{
    session->changed_hands = true;
}

bool session_is_forfeit(const struct session *session)
{
    return session->changed_hands && !session->tracee.options.privileged;
}

bool session_is_tracing(const struct session *session)
{
    return tracee_is_traced(&session->tracee);
}

bool session_exited(const struct session *session)
{
    return tracee_exited(&session->tracee);
}

const struct target *session_program(const struct session *session)
{
    return session->probes.program;
}

bool session_has_markers(const struct session *session)
{
    return session->probes.program && target_is_traceable(session->probes.program);
}

bool session_has_figures(const struct session *session)
{
    return session->probes.has_figures;
}

struct manager *session_manager(const struct session *session)
{
    return session->tracee.manager;
}

pid_t session_pid(const struct session *session)
{
    return session->tracee.pid;
}

const struct identity *session_identity(const struct session *session)
{
    return &session->identity;
}

struct model *session_model(const struct session *session)
{
    return session->tracee.model;
}

const struct process_state *session_state(const struct session *session)
{
    return session->tracee.state;
}

const struct guard *session_guard(const struct session *session)
{
    return &session->guard;
}

const struct gauges *session_gauges(const struct session *session)
{
    return &session->gauges;
}

const struct coverage *session_coverage(const struct session *session)
{
    return &session->coverage;
}

const struct trace_options *session_options(const struct session *session)
{
    return &session->tracee.options;
}

uint64_t session_now_ns(const struct session *session)
{
    return session_is_tracing(session) ? clock_now_ns() : session->ended_ns;
}

bool session_pid_is_reused(const struct session *session)
{
    return syscall(SYS_pidfd_send_signal, session->tracee.pidfd, 0, NULL, 0) < 0 &&
           errno == ESRCH && (kill(session->tracee.pid, 0) == 0 || errno != ESRCH);
}

void session_add_blind_time(struct session *session, uint64_t blind_ns)
{
    session->coverage.blind_total_ns += blind_ns;
}

struct attachment *session_attachment(const struct session *session)
{
    return session->attachment;
}

void session_set_attachment(struct session *session, struct attachment *attachment)
{
    session->attachment = attachment;
}

struct runtime_status session_runtime_status(const struct session *session)
{
    return (struct runtime_status){.is_live = session_is_tracing(session),
                                   .held = session->tracee.options.held,
                                   .switch_reachable = session->switching.memory_fd >= 0,
                                   .switch_on = session->switching.on,
                                   .switch_written = session->switching.written};
}

uint64_t session_written_switch(const struct session *session)
{
    return session->switching.written ? session->switching.address : 0;
}

void session_inherit_switch(struct session *session, uint64_t address)
{
    session->switching.written = address != 0;
    session->switching.address = address;
}
