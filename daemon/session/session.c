#include "session/session.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "session/arm.h"
#include "session/feed.h"
#include "session/ghc_events.h"
#include "session/guard.h"
#include "session/history.h"
#include "session/rules.h"
#include "session/saved.h"
#include "session/totals.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

static int on_process_exit(sd_event_source *source, int fd, uint32_t events, void *context)
{
    (void)fd, (void)events;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    session_advance(context);
    return 0;
}

static int on_expiry(sd_event_source *source, uint64_t now_us, void *context)
{
    (void)source, (void)now_us;
    session_detach(context);
    session_advance(context);
    return 0;
}

static void session_free(struct session *session)
{
    sd_event_source_disable_unref(session->exit_source);
    sd_event_source_disable_unref(session->expiry_source);
    sd_event_source_disable_unref(session->guard.timer);
    sd_event_source_disable_unref(session->turn_source);
    close(session->pidfd);
    model_free(session->model);
    if (session->subject && session->subject != session->target)
        target_free(session->subject);
    if (session->target)
        target_free(session->target);
    free(session);
}

int session_new(struct manager *manager, pid_t pid, int pidfd, const struct trace_options *options,
                struct session **result, struct failure *failure)
{
    struct session *session = memory_zeroed(1, sizeof(*session));
    int error;

    session->manager = manager;
    session->pid = pid;
    session->pidfd = pidfd;
    session->options = *options;
    session->ghc_map_fd = session->memory_fd = -1;
    session->scan_wanted = true;
    session->started_ns = clock_now_ns();
    session->model = model_new(&manager->settings->config);
    if (identity_read(pid, &session->identity) || session_exited(session)) {
        session_free(session);
        return manager_no_process(pid, failure);
    }

    error = sd_event_add_io(manager->loop, &session->exit_source, pidfd, EPOLLIN, on_process_exit,
                            session);
    if (error < 0)
        failure_set(failure, error, "cannot watch process %d: %s", pid, strerror(-error));
    else
        error = kernel_claim_slot(manager->kernel, pid, options->whole_process, failure);
    if (error < 0) {
        session_free(session);
        return error;
    }
    session->slot = error;
    session->state = kernel_state(manager->kernel, session->slot);
    manager->by_slot[session->slot] = session;
    *result = session;
    return 0;
}

uint64_t session_blind_ns(const struct session *session, uint64_t now_ns)
{
    uint64_t from_ns = session->blind_since_ns > session->blind_until_ns ? session->blind_since_ns
                                                                         : session->blind_until_ns;

    return session->blind_total_ns + (session->blind_since_ns ? metric_gain(from_ns, now_ns) : 0);
}

bool session_exited(const struct session *session)
{
    struct pollfd exit = {.fd = session->pidfd, .events = POLLIN};

    return poll(&exit, 1, 0) > 0;
}

void session_refresh_identity(struct session *session)
{
    const struct identity *old = &session->identity;
    struct identity now;

    if (session->phase != PHASE_TRACING || identity_read(session->pid, &now) ||
        now.start_ticks != old->start_ticks || session_exited(session))
        return;
    session->changed_hands |= now.uid != old->uid || now.gid != old->gid ||
                              now.plain != old->plain || now.user_namespace != old->user_namespace;
    session->identity = now;
}

static void open_attached(struct session *session)
{
    session->attached = span_open(session);
    slow_expire(&session->attached->tally->slow);
}

void session_attach(struct session *session, uid_t owner, const struct rule *rule,
                    double max_overhead_percent)
{
    /* Root takes over from a rule or a user. A user takes over from nobody. */
    bool fresh = !session->attached;
    bool takes_over = fresh || (owner == 0 && (session->rule[0] || session->attached_by != 0));

    if (fresh) {
        open_attached(session);
        session->service[0] = '\0';
        log_info("attached to %d (%s)%s%s", session->pid, session->subject->comm,
                 rule ? " by rule " : "", rule ? rule->name : "");
    }
    if (takes_over) {
        session->attached_by = owner;
        snprintf(session->rule, sizeof(session->rule), "%s", rule ? rule->name : "");
    }
    /* A user chooses their processes' names, and must not add to a service's metrics. */
    if (owner == 0 && !session->service[0])
        rules_service(rule, &session->identity, session->service);
    if (takes_over || (owner == session->attached_by && max_overhead_percent > 0))
        session->attached->max_overhead_percent = max_overhead_percent;
    guard_choose_limit(session);
    ghc_events_update(session);
    if (rule)
        history_begin(session);
    else
        saved_write(session->manager);
}

static void close_attached(struct session *session)
{
    feed_catch_up(session);
    ledger_close_span(&session->manager->ledger, session->attached);
    span_close(session->attached);
    session->attached = NULL;
}

void session_reset(struct session *session)
{
    double max_overhead_percent = session->attached->max_overhead_percent;

    feed_settle(session);
    close_attached(session);
    open_attached(session);
    session->attached->max_overhead_percent = max_overhead_percent;
}

void session_detach(struct session *session)
{
    if (!session->attached)
        return;
    close_attached(session);
    history_end(session);
    if (session->phase != PHASE_TRACING)
        return;
    log_info("detached from %d (%s)", session->pid, session->subject->comm);
    if (!session->rule[0])
        saved_write(session->manager);
}

/* A rule looks at the new program afresh, unless it is the old one again. */
static void review_after_exec(struct session *session)
{
    char exe[sizeof(session->identity.exe)];

    memcpy(exe, session->identity.exe, sizeof(exe));
    session_refresh_identity(session);
    if (session->rule[0] && strcmp(exe, session->identity.exe) != 0)
        session_detach(session);
}

/* A user's trace ends when the process stops being theirs, as by running a setuid program. */
static bool is_forfeit(const struct session *session)
{
    return session->changed_hands && !session->options.privileged;
}

static void go_blind(struct session *session)
{
    if (!session->blind_since_ns)
        session->blind_since_ns = session->state->blind_ns;
    session->restart_wanted = true;
}

/* Acts on what BPF has asked for. */
static void attend(struct session *session)
{
    uint32_t reasons = __atomic_exchange_n(&session->state->attention, 0, __ATOMIC_ACQ_REL);

    if (reasons & ATTENTION_RING)
        feed_ring_filled(session);
    if ((reasons & ATTENTION_LIBRARIES) && !session->libraries_since_ns)
        session->libraries_since_ns = session->state->libraries_ns;
    if ((reasons & ATTENTION_LIBRARIES) && !session->unscanned_since_ns)
        session->unscanned_since_ns = session->state->libraries_ns;
    if ((reasons & ATTENTION_ANCHOR) && !probes_outlive_anchor(session->manager->kernel))
        go_blind(session);
    if (reasons & ATTENTION_RUNTIME)
        ghc_events_runtime_started(session);
    if (reasons & ATTENTION_EXEC) {
        session->state->epoch = 0;
        session->restart_wanted = true;
        if (!session->options.held)
            go_blind(session);
        feed_end_program(session);
        history_cut(session);
        ghc_events_forget(session);
        arm_forget_program(session);
        review_after_exec(session);
    }
    session->guard.review_due |= !!(reasons & ATTENTION_HITS);
    session->replace_wanted |= !!(reasons & (ATTENTION_ANCHOR | ATTENTION_EXEC));
    session->scan_wanted |= !!(reasons & (ATTENTION_ANCHOR | ATTENTION_EXEC | ATTENTION_LIBRARIES));
}

static void stop(struct session *session, bool exited)
{
    struct manager *manager = session->manager;
    bool was_saved = session->ghc_events_written || (session->attached && !session->rule[0]);

    kernel_stop_slot(manager->kernel, session->slot);
    session->guard.final_hits = kernel_hits(manager->kernel, session->slot);
    session->guard.timer = sd_event_source_disable_unref(session->guard.timer);
    session->final_cpu_ns = totals_process_cpu_ns(session);
    if (exited && !session->blind_since_ns)
        session->blind_since_ns = session->unscanned_since_ns;
    if (!exited)
        ghc_events_restore(session);
    ghc_events_forget(session);
    if (session->spans)
        feed_end_program(session);
    session->final_state = *session->state;
    session->state = &session->final_state;
    session->ended_ns = session->state->end_ns ? session->state->end_ns : clock_now_ns();
    session->phase = PHASE_STOPPED;
    manager->by_slot[session->slot] = NULL;
    history_end(session);
    if (was_saved)
        saved_write(manager);
    if (session->attached) {
        log_info(exited ? "%d (%s) has ended" : "%d (%s) is no longer its tracer's process",
                 session->pid, session->subject->comm);
        sd_event_add_time_relative(manager->loop, &session->expiry_source, CLOCK_MONOTONIC,
                                   ENDED_KEPT_S * 1000000ULL, 0, on_expiry, session);
        manager_limit_ended(manager);
    }
}

static bool is_needed(const struct session *session)
{
    const struct waiter *waiter;

    DL_FOREACH(session->waiters, waiter) {
        if (waiter->reason != WAIT_RELEASE)
            return true;
    }
    return session->spans != NULL;
}

static void review_tracer(struct session *session)
{
    const struct waiter *waiter;
    const struct span *span;
    bool held = false;

    DL_FOREACH(session->waiters, waiter)
        held |= waiter->holds;
    DL_FOREACH(session->spans, span)
        held |= span->holds;
    session->options.held = held;
    if (held != !!(session->state->flags & PROCESS_HELD))
        session->state->flags ^= PROCESS_HELD;
}

static bool is_ready(const struct session *session, const struct waiter *waiter)
{
    if (waiter->reason == WAIT_RELEASE)
        return session->phase == PHASE_CLOSED ||
               (session->phase == PHASE_TRACING && session->spans);
    if (session->phase != PHASE_TRACING)
        return true;
    if (session_exited(session) || is_forfeit(session))
        return false;
    if (session->ring && ring_unread(session->ring, waiter->ring_end))
        return false;
    return session->scans_done >= waiter->scans || session->guard.pausing;
}

static void answer_waiters(struct session *session)
{
    struct waiter *waiter, *next;

    DL_FOREACH_SAFE(session->waiters, waiter, next) {
        const struct failure *failure = NULL;
        struct failure ended;

        if (!is_ready(session, waiter))
            continue;
        if (waiter->reason == WAIT_PROBES && session->phase != PHASE_TRACING) {
            failure_set(&ended, -ESRCH, "no such process: %d has ended", session->pid);
            failure = &ended;
        } else if (waiter->reason == WAIT_PROBES && session->scan_failure.code) {
            failure = &session->scan_failure;
        }
        DL_DELETE(session->waiters, waiter);
        waiter->ready(waiter, session, failure);
    }
}

static void step(struct session *session)
{
    /* All else waits for the new ring, whose records come after the old one's. */
    if (session->task == TASK_GROW) {
        feed_while_growing(session);
        return;
    }
    if (session->manager->stopping)
        session_detach(session);
    if (session->phase == PHASE_TRACING) {
        bool exited = session_exited(session);

        review_tracer(session);
        attend(session);
        if (!session->task && (exited || !is_needed(session) || is_forfeit(session)))
            stop(session, exited);
        else if (!session->task)
            guard_review(session);
    }
    answer_waiters(session);
    if (session->phase == PHASE_TRACING)
        review_tracer(session);
    session->advance_again |= session->manager->stopping && session->attached;
    if (session->task)
        return;

    if (session->phase == PHASE_TRACING && (!is_needed(session) || is_forfeit(session)))
        session->advance_again = true;
    else if (session->phase == PHASE_TRACING && session->grow_wanted)
        feed_grow(session);
    else if (session->phase == PHASE_TRACING && session->scan_wanted && !session->guard.pausing)
        arm_begin(session);
    else if (session->phase == PHASE_STOPPED && !session->retiring)
        arm_close(session);
}

void session_advance(struct session *session)
{
    session->advance_again = true;
    if (session->advancing)
        return;
    session->advancing = true;
    while (session->advance_again) {
        session->advance_again = false;
        step(session);
    }
    session->advancing = false;
    if (session->phase == PHASE_CLOSED && !session->spans && !session->waiters) {
        manager_forget(session->manager, session);
        session_free(session);
    }
}

void session_wait(struct session *session, enum wait_for reason, struct waiter *waiter)
{
    waiter->reason = reason;
    waiter->scans = reason == WAIT_PROBES ? session->scans_begun + session->scan_wanted : 0;
    waiter->ring_end = session->ring ? ring_end(session->ring) : 0;
    DL_APPEND(session->waiters, waiter);
    feed_catch_up(session);
    session_advance(session);
}
