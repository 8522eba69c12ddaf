#include "session/unsliced.h"

#include <sys/param.h>

#include "kernel/table.h"
#include "kernel/ticker.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/timer.h"
#include "model/idle.h"
#include "session/parts.h"

#define ROUND_US 500000
#define ROUND_SLACK_US 50000
/* A thread that hits a marker just as it is forgotten breaks that window, so look often. */
#define FORGOTTEN_PER_CATCH_UP 16
#define CATCH_UP_TURNS 25

struct unsliced {
    struct manager *manager;
    struct ticker *ticker; /* null unless some session wants it, and it could be started */
    sd_event_source *round;
    struct session_listener listener;
    bool refusal_logged;
};

static bool lacks_slices(const struct session *session)
{
    return tracee_is_traced(&session->tracee) &&
           (session->tracee.state->missing_detail & DETAIL_SLICES);
}

static bool has_use_for_samples(const struct session *session)
{
    return !(session->probes.unneeded_detail & DETAIL_SLICES) &&
           !target_traced_runtime(session->probes.program)->hides_current;
}

static bool wants_samples(const struct session *session)
{
    return lacks_slices(session) && has_use_for_samples(session);
}

static void tell_model(struct session *session, unsigned missing)
{
    bool sampled = session->tracee.manager->unsliced->ticker && has_use_for_samples(session);

    outages_set(&session->tracee.model->outages,
                missing | ((missing & DETAIL_SLICES) && !sampled ? OUTAGE_SAMPLES : 0),
                clock_now_ns());
}

static void start_ticker(struct unsliced *unsliced)
{
    int error = unsliced->ticker ? 0 : ticker_start(unsliced->manager->kernel, &unsliced->ticker);

    if (error && !unsliced->refusal_logged)
        log_error("cannot start the timer that estimates CPU time: %s", strerror(-error));
    unsliced->refusal_logged = error;
}

static void stop_ticker(struct unsliced *unsliced)
{
    ticker_stop(unsliced->ticker);
    unsliced->ticker = NULL;
}

void unsliced_review(struct session *session)
{
    if (!lacks_slices(session))
        return;
    if (wants_samples(session))
        start_ticker(session->tracee.manager->unsliced);
    tell_model(session, session->tracee.state->missing_detail);
}

static void switch_gc_outage(struct session *session, bool begins)
{
    uint64_t seen_ns = coverage_seen_ns(&session->coverage, clock_now_ns());

    if (begins)
        session->gc_outage.since_ns = seen_ns;
    else
        session->gc_outage.total_ns += metric_gain(session->gc_outage.since_ns, seen_ns);
}

void unsliced_set_missing(struct session *session, unsigned missing)
{
    struct unsliced *unsliced = session->tracee.manager->unsliced;
    struct process_state *state = session->tracee.state;
    struct activity *activity = session->tracee.model->activity;
    unsigned old = state->missing_detail;

    if (missing == old)
        return;
    if (missing & DETAIL_SLICES) {
        if (!(session->probes.unneeded_detail & DETAIL_SLICES))
            start_ticker(unsliced);
        timer_ensure(unsliced->round, ROUND_US);
    }
    /* The model's outage begins before BPF's, and ends after it. */
    tell_model(session, old | missing);
    if ((old ^ missing) & (DETAIL_SLICES | DETAIL_COLLECTIONS))
        state->gc_begun_ns = 0;
    if ((old ^ missing) & DETAIL_COLLECTIONS)
        switch_gc_outage(session, missing & DETAIL_COLLECTIONS);
    if ((old & ~missing & DETAIL_SLICES) && activity)
        activity_forget_slices(activity);
    if ((old ^ missing) & DETAIL_SLICES)
        __atomic_add_fetch(&state->slice_era, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&state->missing_detail, missing, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&state->detail_changes, 1, __ATOMIC_SEQ_CST);
    tell_model(session, missing);
}

static bool catch_up(struct session *session)
{
    for (int turn = 0; turn < CATCH_UP_TURNS; turn++) {
        if (feed_read(&session->feed))
            return true;
    }
    return false;
}

static void forget_idle_threads(struct session *session)
{
    const struct thread_table *table = &session->totals.threads;
    struct process_state *state = session->tracee.state;
    struct model *model = session->tracee.model;
    size_t kept = MIN(MODEL_IDLE_KEPT, table->threads_max / 16), count;
    uint64_t now_ns = clock_now_ns(), *ids;

    /* Once in each era, the model learns of the threads that are only in the table. */
    if (!table->ops || !session->feed.ring || !catch_up(session) ||
        (session->totals.swept_era == state->slice_era && HASH_COUNT(model->threads) <= 2 * kept))
        return;
    session->totals.swept_era = state->slice_era;
    totals_update(&session->totals);
    count = idle_choose(model, kept, now_ns, &ids);
    __atomic_add_fetch(&state->first_losses, 1 << 16, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < count && (i % FORGOTTEN_PER_CATCH_UP || catch_up(session)); i++) {
        if (idle_forget(model, ids[i], now_ns))
            table_delete(table->fd, ids[i]);
    }
    free(ids);
}

static int on_round(sd_event_source *source, uint64_t now_us, void *context)
{
    struct unsliced *unsliced = context;
    bool wanted = false;

    (void)source, (void)now_us;
    for (struct session *session = unsliced->manager->sessions; session; session = session->next) {
        if (!lacks_slices(session))
            continue;
        timer_ensure(unsliced->round, ROUND_US);
        wanted |= wants_samples(session);
        unsliced_review(session);
        if (session->tracee.state->epoch && session->tracee.life.job != JOB_GROW)
            forget_idle_threads(session);
    }
    if (!wanted)
        stop_ticker(unsliced);
    else if (unsliced->ticker)
        ticker_vary(unsliced->ticker);
    return 0;
}

static void on_cpus_changed(void *context, struct session *none)
{
    struct unsliced *unsliced = context;

    (void)none;
    if (!unsliced->ticker)
        return;
    stop_ticker(unsliced);
    for (struct session *session = unsliced->manager->sessions; session; session = session->next)
        unsliced_review(session);
}

int unsliced_new(struct manager *manager, struct unsliced **result)
{
    struct unsliced *unsliced = *result = memory_zeroed(1, sizeof(*unsliced));

    unsliced->manager = manager;
    unsliced->listener =
        (struct session_listener){.on[SESSION_CPUS_CHANGED] = on_cpus_changed, .context = unsliced};
    LL_APPEND(manager->listeners, &unsliced->listener);
    return timer_new(manager->loop, ROUND_SLACK_US, on_round, unsliced, &unsliced->round);
}

void unsliced_free(struct unsliced *unsliced)
{
    if (!unsliced)
        return;
    stop_ticker(unsliced);
    sd_event_source_disable_unref(unsliced->round);
    free(unsliced);
}
