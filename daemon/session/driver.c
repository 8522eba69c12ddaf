#include "session/driver.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "lib/memory.h"
#include "lib/timer.h"
#include "session/changes.h"
#include "session/debuggers.h"
#include "session/http_demand.h"
#include "session/limiting.h"
#include "session/parts.h"
#include "session/renewal.h"

struct closing {
    struct job job;
    struct session *session;
    struct probes *probes;
};

static void free_session(struct session *session)
{
    changes_unfollow(session->tracee.manager->changes, session);
    sd_event_source_disable_unref(session->tracee.due);
    sd_event_source_disable_unref(session->exit_source);
    sd_event_source_disable_unref(session->pause_timer);
    sd_event_source_disable_unref(session->detail_timer);
    sd_event_source_disable_unref(session->feed.turn_timer);
    gauges_stop(&session->gauges);
    close(session->tracee.pidfd);
    model_free(session->tracee.model);
    probe_set_clear(&session->probes);
    free(session);
}

/* Nothing of the old program's runtime may be used for what is probed next. */
static void forget_program(struct session *session)
{
    totals_drop_threads(&session->totals);
    gauges_stop(&session->gauges);
    session->tracee.options.is_launcher = false;
}

/* Its open windows will never close. */
static void end_program(struct session *session)
{
    session_settle(session);
    session_tell(session, SESSION_PROGRAM_ENDING);
    model_end_program(session->tracee.model);
}

static void follow_exec(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    char exe[sizeof(session->identity.exe)];

    tracee->state->epoch = 0;
    tracee_report(tracee, LIFE_EXEC);
    if (tracee->options.held)
        session->coverage.mapped_since_ns = session->coverage.unscanned_since_ns = 0;
    else
        coverage_lose(&session->coverage, tracee->state->blind_ns);
    end_program(session);
    session_tell(session, SESSION_PROGRAM_ENDED);
    switching_forget(&session->switching);
    forget_program(session);
    memcpy(exe, session->identity.exe, sizeof(exe));
    session_refresh_identity(session);
    if (strcmp(exe, session->identity.exe) != 0)
        session_tell(session, SESSION_OTHER_PROGRAM);
}

/* Acts on what BPF has asked for. */
static void attend(struct session *session, uint32_t reasons)
{
    struct tracee *tracee = &session->tracee;

    __atomic_fetch_and(&tracee->state->attention, ~reasons, __ATOMIC_ACQ_REL);
    if (reasons & ATTENTION_RING) {
        feed_note_fill(&session->feed);
        session_catch_up(session);
    }
    if (reasons & ATTENTION_LIBRARIES) {
        coverage_code_mapped(&session->coverage, tracee->state->libraries_ns);
        tracee_report(tracee, LIFE_CODE_CHANGED);
    }
    if ((reasons & ATTENTION_ANCHOR) && probes_outlive_anchor(tracee->manager->kernel)) {
        tracee_report(tracee, LIFE_PROBES_STALE);
    } else if (reasons & ATTENTION_ANCHOR) {
        coverage_lose(&session->coverage, tracee->state->blind_ns);
        tracee_report(tracee, LIFE_PROBES_LOST);
    }
    if (reasons & ATTENTION_HOOKS)
        tracee_report(tracee, LIFE_CODE_CHANGED);
    if (reasons & ATTENTION_RUNTIME)
        switching_runtime_started(&session->switching, session->probes.target);
    if (reasons & ATTENTION_EXEC)
        follow_exec(session);
    if (reasons & ATTENTION_HITS)
        tracee_report(tracee, LIFE_COST_CHANGED);
}

static void review_demand(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    struct demand demand = demand_of(session->holds, tracee->life.waiters);

    /* The probe in the loader goes with the tracer. */
    if (tracee->options.held && !demand.has_tracer)
        tracee_report(tracee, LIFE_CODE_CHANGED);
    tracee->options.held = demand.has_tracer;
    tracee->options.privileged = demand.root_asks;
    if (demand.has_tracer != !!(tracee->state->flags & PROCESS_HELD))
        tracee->state->flags ^= PROCESS_HELD;
    http_demand_review(tracee, session->holds, &session->has_http);
    session_review_limit(session);
}

static void finish_lift(struct session *session)
{
    session_settle(session);
    model_pause(session->tracee.model);
    /* Threads that end unseen would stay in the map for good, so the next burst gets a new one. */
    forget_program(session);
    tracee_report(&session->tracee, LIFE_DRAINED);
}

/* Returns false if all else must wait for a later turn at the ring. */
static bool take_news(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    bool exited, lifted = tracee->life.needs & NEED_DRAIN;
    uint32_t reasons;

    if (tracee->life.job == JOB_GROW) {
        if (!feed_finish_growing(&session->feed))
            return false;
        session_catch_up(session);
    }
    if (tracee->manager->stopping)
        session_tell(session, SESSION_SHUTDOWN);
    if (!tracee_is_traced(tracee))
        return true;
    exited = tracee_exited(tracee);
    reasons = __atomic_load_n(&tracee->state->attention, __ATOMIC_ACQUIRE);
    /* Each of these has silenced the probes, and comes after all that they wrote. */
    if ((exited || (reasons & ATTENTION_EXEC) || lifted) && !session_catch_up(session))
        return false;
    if (lifted)
        finish_lift(session);
    if (exited) {
        changes_catch_up(tracee->manager->changes);
        tracee_report(tracee, LIFE_EXITED);
    }
    review_demand(session);
    attend(session, reasons);
    /* A rule may have let go. */
    if (reasons & ATTENTION_EXEC)
        review_demand(session);
    return true;
}

static void answer(struct session *session, struct waiter *waiter)
{
    const struct failure *failure = &session->probes.scan_failure;
    struct failure ended;

    if (!session_is_tracing(session)) {
        failure_set(&ended, -ESRCH, "no such process: %d has ended", session->tracee.pid);
        failure = &ended;
    }
    waiter->ready(waiter, session, waiter->reason == WAIT_PROBES && failure->code ? failure : NULL);
}

static void stop(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    struct manager *manager = tracee->manager;
    bool had_flag = session->switching.written;

    kernel_stop_slot(manager->kernel, tracee->slot);
    timer_stop(session->pause_timer);
    timer_stop(session->detail_timer);
    changes_unfollow(manager->changes, session);
    totals_stop(&session->totals);
    if (tracee->life.exited)
        coverage_lose(&session->coverage, session->coverage.unscanned_since_ns);
    switching_forget(&session->switching);
    if (session->holds)
        end_program(session);
    session->final_state = *tracee->state;
    tracee->state = &session->final_state;
    session->ended_ns = tracee->state->end_ns ?: clock_now_ns();
    tracee_report(tracee, LIFE_STOPPED);
    manager->by_slot[tracee->slot] = NULL;
    session_tell(session, SESSION_STOPPED);
    if (had_flag)
        session_tell(session, SESSION_CHANGED);
}

static void run_closing(struct job *job)
{
    struct closing *closing = (struct closing *)job;
    const struct session *session = closing->session;
    struct kernel *kernel = session->tracee.manager->kernel;
    /* The session keeps its own copy, for the reasons in it. */
    struct counter_set counters = session->probes.counters;

    if (probes_close_unless_debugged(closing->probes))
        closing->probes = NULL;
    if (session->feed.ring)
        kernel_clear_maps(kernel, session->tracee.slot);
    if (session->probes.has_counters)
        counters_release(kernel_counters(kernel), &counters);
}

static void finish_closing(struct job *job)
{
    struct closing *closing = (struct closing *)job;
    struct session *session = closing->session;
    struct manager *manager = session->tracee.manager;

    if (closing->probes)
        debuggers_keep(manager->debuggers, closing->probes);
    free(closing);
    feed_use_ring(&session->feed, NULL);
    forget_program(session);
    kernel_release_slot(manager->kernel, session->tracee.slot);
    tracee_report(&session->tracee, LIFE_JOB_DONE);
}

static void begin_closing(struct session *session)
{
    struct closing *closing = memory_zeroed(1, sizeof(*closing));

    *closing = (struct closing){
        {.run = run_closing, .done = finish_closing}, session, session->probes.live};
    session->probes.live = NULL;
    pool_submit(session->tracee.manager->closers, &closing->job);
}

static void leave(struct session *session)
{
    struct manager *manager = session->tracee.manager;

    session_tell(session, SESSION_FREED);
    DL_DELETE(manager->sessions, session);
    free_session(session);
    /* The kernel can need minutes for many processes of one file, and a kill would not hurry it. */
    if (manager->stopping)
        sd_notify(false, "EXTEND_TIMEOUT_USEC=30000000");
}

static struct life_facts facts_of(const struct session *session)
{
    return (struct life_facts){
        .held = session->holds != NULL,
        .forfeit = session_is_forfeit(session),
        .guarded = (session->tracee.state->flags & PROCESS_GUARDED) && session->probes.live,
        .runtime_written = switching_can_restore(&session->switching),
        .ring_read = feed_position(&session->feed),
    };
}

static int on_due(sd_event_source *source, void *context)
{
    struct session *session = context;

    for (bool more = true; more && take_news(session);) {
        struct life_facts facts = facts_of(session);
        struct waiter *waiter;

        switch (life_next(&session->tracee.life, &facts, &waiter)) {
        case STEP_WAIT:
            more = false;
            break;
        case STEP_ANSWER:
            answer(session, waiter);
            break;
        case STEP_REVIEW_COST:
            limiting_review(session);
            break;
        case STEP_SCAN:
            renewal_begin(session);
            break;
        case STEP_GROW:
            feed_grow(&session->feed);
            break;
        case STEP_CHECK_RUNTIME:
            switching_check(&session->switching, session->probes.target);
            break;
        case STEP_RESTORE_RUNTIME:
            switching_restore(&session->switching);
            break;
        case STEP_STOP:
            stop(session);
            break;
        case STEP_CLOSE:
            begin_closing(session);
            break;
        case STEP_FREE:
            leave(session);
            return 0;
        }
    }
    /* What woke it meanwhile has been seen to, and a busy process must not keep the loop here. */
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return 0;
}

static int on_process_exit(sd_event_source *source, int fd, uint32_t events, void *tracee)
{
    (void)fd, (void)events;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    tracee_wake(tracee);
    return 0;
}

static int on_pause_over(sd_event_source *source, uint64_t due_us, void *tracee)
{
    (void)source, (void)due_us;
    tracee_report(tracee, LIFE_PAUSE_OVER);
    return 0;
}

static int on_detail_due(sd_event_source *source, uint64_t due_us, void *context)
{
    struct session *session = context;

    (void)source, (void)due_us;
    tracee_report(&session->tracee,
                  session->probes.detail_held_back ? LIFE_CODE_CHANGED : LIFE_COST_CHANGED);
    return 0;
}

static int on_turn(sd_event_source *source, uint64_t due_us, void *context)
{
    struct session *session = context;

    (void)source, (void)due_us;
    session_catch_up(session);
    tracee_wake(&session->tracee);
    return 0;
}

static int join_loop(struct session *session)
{
    struct tracee *tracee = &session->tracee;
    sd_event *loop = tracee->manager->loop;
    int error = sd_event_add_defer(loop, &tracee->due, on_due, session);

    /* Before any other source, so that no reply waits and nobody sees a step that is overdue. */
    if (error >= 0)
        error = sd_event_source_set_priority(tracee->due, SD_EVENT_PRIORITY_IMPORTANT);
    if (error >= 0)
        error = sd_event_add_io(loop, &session->exit_source, tracee->pidfd, EPOLLIN,
                                on_process_exit, tracee);
    if (error >= 0)
        error = timer_new(loop, 1000, on_pause_over, tracee, &session->pause_timer)
                    ?: timer_new(loop, 10000, on_detail_due, session, &session->detail_timer)
                    ?: timer_new(loop, 1, on_turn, session, &session->feed.turn_timer)
                    ?: probe_set_init(&session->probes, tracee);
    return error;
}

int driver_start(struct manager *manager, pid_t pid, int pidfd, const struct trace_options *options,
                 struct session **result, struct failure *failure)
{
    struct session *session = memory_zeroed(1, sizeof(*session));
    struct tracee *tracee = &session->tracee;
    int error;

    *tracee = (struct tracee){.manager = manager,
                              .session = session,
                              .pid = pid,
                              .pidfd = pidfd,
                              .options = *options,
                              .model = model_new(&manager->settings->spellings)};
    life_init(&tracee->life);
    session->has_http = options->http;
    session->totals.tracee = session->feed.tracee = tracee;
    session->switching = (struct switching){.tracee = tracee, .memory_fd = -1};
    session->started_ns = clock_now_ns();
    if (identity_read(pid, &session->identity) || tracee_exited(tracee))
        error = session_no_process(pid, failure);
    else if ((error = join_loop(session)) < 0)
        failure_set(failure, error, "cannot watch process %d: %s", pid, strerror(-error));
    else
        error = changes_follow(manager->changes, session, failure)
                    ?: kernel_claim_slot(manager->kernel, pid, options->whole_process, failure);
    if (error < 0) {
        free_session(session);
        return error;
    }
    tracee->slot = error;
    tracee->state = kernel_state(manager->kernel, tracee->slot);
    manager->by_slot[tracee->slot] = *result = session;
    DL_APPEND(manager->sessions, session);
    return 0;
}
