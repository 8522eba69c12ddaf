#include "session/arm.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "model/calls.h"
#include "session/arming.h"
#include "session/feed.h"
#include "session/ghc_events.h"
#include "session/guard.h"
#include "session/totals.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

/* With this many closings pending, new probes wait their turn behind them. */
#define CLOSING_BACKLOG_MAX 256

struct closing {
    struct job job;
    struct session *session;
    struct probes *probes;
};

static void run_retiring(struct job *job)
{
    probes_close(((struct closing *)job)->probes);
}

static void finish_retiring(struct job *job)
{
    struct session *session = ((struct closing *)job)->session;

    free(job);
    session->retiring--;
    session_advance(session);
}

static void retire(struct session *session, struct probes *probes)
{
    struct closing *closing;

    if (!probes)
        return;
    closing = memory_zeroed(1, sizeof(*closing));
    *closing = (struct closing){{.run = run_retiring, .done = finish_retiring}, session, probes};
    session->retiring++;
    pool_submit(session->manager->closers, &closing->job);
}

static void take_target(struct session *session, struct target *target)
{
    struct target *old_target = session->target, *old_subject = session->subject;

    session->target = target;
    if (arming_traceable(target) || !old_subject || !arming_traceable(old_subject))
        session->subject = target;
    if (old_subject && old_subject != session->subject && old_subject != old_target)
        target_free(old_subject);
    if (old_target && old_target != session->subject)
        target_free(old_target);
}

/* The model keeps only the last few tables, so the records of the older ones are read first. */
static void describe_calls(struct session *session, const struct arming *arming)
{
    const struct target *target = session->target;

    feed_catch_up(session);
    calls_add_table(session->model, &(struct call_table){
                                        arming->generation, target->calls, target->call_count,
                                        target->names, target->name_count, arming->stepped_weight});
}

/* From here on the new generation counts, and the old one is ignored. */
static void go_live(struct session *session, struct arming *arming)
{
    struct process_state *state = session->state;
    struct probes *old_probes = session->probes;
    bool has_figures = arming->any_program || arming_traceable(session->target);
    bool first = has_figures && !session->traceable;

    session->probes = arming->probes;
    session->traceable |= first;
    if (has_figures)
        feed_plan(session, arming->marker_cost_ns);
    if (session->target->call_count)
        describe_calls(session, arming);
    /* The first measurement stands, since all hits so far are priced by it. */
    for (size_t i = 0; i < ARRAY_LENGTH(arming->hit_ns); i++) {
        if (!session->guard.hit_ns[i])
            session->guard.hit_ns[i] = arming->hit_ns[i];
    }
    if (arming->ghc_map_fd >= 0)
        ghc_events_begin(session);
    if (state->counter_count || session->options.whole_process)
        kernel_watch_every_switch(session->manager->kernel, session->slot);
    if (arming->restart || !state->epoch) {
        state->gc_begun_ns = 0;
        __atomic_add_fetch(&state->gaps, 1, __ATOMIC_SEQ_CST);
        __atomic_store_n(&state->epoch, arming->generation, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&state->generation, arming->generation, __ATOMIC_SEQ_CST);
    retire(session, old_probes);
    if (first)
        totals_begin(session);
    else if (arming->restart)
        totals_restart(session);
    guard_resumed(session);
    for (size_t i = 0; i < arming->label_count; i++)
        model_thread_label(session->model,
                           (struct thread_key){arming->labels[i].id, THREAD_HASKELL},
                           arming->labels[i].text, true);

    if (!session->blind_since_ns && arming_traceable(session->target))
        session->blind_since_ns = arming->libraries_since_ns;
    if (session->blind_since_ns && !session->restart_wanted) {
        uint64_t now_ns = clock_now_ns();

        session->blind_total_ns = session_blind_ns(session, now_ns);
        session->blind_until_ns = now_ns;
        session->blind_since_ns = 0;
    }
    /* A library may have come between the scan and the loader's probe. */
    if (!session->options.held) {
        session->scan_wanted = true;
        if (!session->libraries_since_ns)
            session->libraries_since_ns = clock_now_ns();
    }
}

static void finish_arming(struct job *job)
{
    struct arming *arming = (struct arming *)job;
    struct session *session = arming->session;
    /* An exec during the job: what it found may be of either program. */
    bool outdated =
        session->scan_outdated ||
        (__atomic_load_n(&session->state->attention, __ATOMIC_ACQUIRE) & ATTENTION_EXEC);

    session->task = TASK_NONE;
    session->scan_outdated = false;
    session->has_counters |= arming->has_counters;
    session->manager->ring_bytes -= arming->ring_bytes;
    if (arming->ring)
        feed_use_ring(session, arming->ring);
    if (outdated || arming->failure.code) {
        retire(session, arming->probes);
        if (arming->target)
            target_free(arming->target);
        if (arming->ghc_map_fd >= 0)
            close(arming->ghc_map_fd);
        if (arming->memory_fd >= 0)
            close(arming->memory_fd);
        session->replace_wanted |= arming->replace;
        session->restart_wanted |= arming->restart;
    } else {
        if (arming->ghc_map_fd >= 0) {
            session->ghc_map_fd = arming->ghc_map_fd;
            if (session->memory_fd >= 0)
                close(session->memory_fd);
            session->memory_fd = arming->memory_fd;
        }
        take_target(session, arming->target);
        /* The scan saw all that was loaded only if the process outlived it. */
        if (!session->scan_wanted && !session_exited(session))
            session->unscanned_since_ns = 0;
        if (arming->probes)
            go_live(session, arming);
    }
    if (!outdated) {
        session->scans_done = session->scans_begun;
        session->scan_failure = arming->failure;
        if (arming->failure.code && arming->failure.code != -ESRCH && session->spans)
            log_error("%s", arming->failure.message);
    }
    for (size_t i = 0; i < arming->label_count; i++)
        free(arming->labels[i].text);
    free(arming->labels);
    free(arming);
    session_advance(session);
}

void arm_begin(struct session *session)
{
    struct manager *manager = session->manager;
    struct arming *arming = memory_zeroed(1, sizeof(*arming));

    *arming = (struct arming){
        .job = {.run = arming_run, .done = finish_arming},
        .session = session,
        .need_markers = !session->options.held && !session->traceable,
        .held = session->options.held,
        .is_launcher = session->options.is_launcher,
        .any_program = session->options.any_program,
        .replace = session->replace_wanted,
        .restart = session->restart_wanted,
        .ring_bytes = session->ring ? 0 : feed_first_ring_bytes(manager),
        .need_ghc_map = session->ghc_map_fd < 0,
        .libraries_since_ns = session->libraries_since_ns,
        .ghc_map_fd = -1,
        .memory_fd = -1,
    };
    session->scan_wanted = session->replace_wanted = session->restart_wanted = false;
    session->libraries_since_ns = 0;
    manager->ring_bytes += arming->ring_bytes; /* reserved until the job is done */
    session->scans_begun++;
    session->task = TASK_ARM;
    pool_submit(pool_pending(manager->closers) > CLOSING_BACKLOG_MAX ? manager->closers
                                                                     : manager->workers,
                &arming->job);
}

void arm_forget_program(struct session *session)
{
    if (session->ghc_map_fd >= 0)
        close(session->ghc_map_fd);
    session->ghc_map_fd = -1;
    session->options.is_launcher = false;
    session->scan_outdated = session->task == TASK_ARM;
}

void arm_lift(struct session *session)
{
    __atomic_store_n(&session->state->epoch, 0, __ATOMIC_SEQ_CST);
    if (!session->blind_since_ns)
        session->blind_since_ns = clock_now_ns();
    retire(session, session->probes);
    session->probes = NULL;
    session->restart_wanted = true;
    feed_finish(session);
    model_pause(session->model);
    /* Threads that end unseen would stay in the map for good, so the next burst gets a new one. */
    arm_forget_program(session);
}

static void run_closing(struct job *job)
{
    struct closing *closing = (struct closing *)job;
    struct session *session = closing->session;
    struct kernel *kernel = session->manager->kernel;

    probes_close(closing->probes);
    if (session->ring) {
        kernel_set_map(kernel, session->slot, SLOT_RING, -1);
        kernel_set_map(kernel, session->slot, SLOT_GHC_THREADS, -1);
    }
    if (session->has_counters) {
        /* The session keeps its own copy, for the reasons in it. */
        struct counter_set counters = session->counters;

        counters_release(kernel_counters(kernel), &counters);
    }
}

static void finish_closing(struct job *job)
{
    struct session *session = ((struct closing *)job)->session;

    free(job);
    session->task = TASK_NONE;
    session->phase = PHASE_CLOSED;
    feed_use_ring(session, NULL);
    arm_forget_program(session);
    kernel_release_slot(session->manager->kernel, session->slot);
    session_advance(session);
}

void arm_close(struct session *session)
{
    struct closing *closing = memory_zeroed(1, sizeof(*closing));

    *closing =
        (struct closing){{.run = run_closing, .done = finish_closing}, session, session->probes};
    session->probes = NULL;
    session->task = TASK_CLOSE;
    pool_submit(session->manager->closers, &closing->job);
}
