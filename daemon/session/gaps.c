#include "session/gaps.h"

#include <sys/param.h>

#include "support/clock.h"

static uint64_t session_now_ns(const struct session *session)
{
    return session->phase == PHASE_TRACING ? clock_now_ns() : session->ended_ns;
}

static uint64_t lost_markers(const struct session *session)
{
    return session->state->lost_markers + session->model->dropped_markers;
}

void gaps_begin(struct gaps *gaps, const struct session *session)
{
    uint64_t now_ns = session_now_ns(session);

    *gaps = (struct gaps){.session = session,
                          .start_ns = now_ns,
                          .lost_markers = lost_markers(session),
                          .lost_pauses = session->state->lost_pauses,
                          .blind_ns = session_blind_ns(session, now_ns),
                          .lifts = session->guard.lifts,
                          .paused = session->guard.lifted,
                          .looked_ns = now_ns};
}

static void add(struct gaps *gaps, struct gap gap)
{
    struct gap *last = NULL;

    gap.start_ns = MAX(gap.start_ns, gaps->start_ns);
    gap.end_ns = MAX(gap.end_ns, gap.start_ns);
    for (size_t i = gaps->count; i > 0 && !last; i--) {
        if (gaps->list[i - 1].kind == gap.kind)
            last = &gaps->list[i - 1];
    }
    if (!last || (gap.start_ns > last->end_ns && gaps->count < GAPS_MAX)) {
        gaps->list[gaps->count++] = gap;
        return;
    }
    last->start_ns = MIN(last->start_ns, gap.start_ns);
    last->end_ns = MAX(last->end_ns, gap.end_ns);
    last->count += gap.count;
}

static void add_losses(struct gaps *gaps, enum gap_kind kind, uint64_t *seen, uint64_t lost)
{
    if (lost == *seen)
        return;
    add(gaps, (struct gap){kind, gaps->looked_ns, session_now_ns(gaps->session), lost - *seen});
    *seen = lost;
}

/* `blind_ns` is all the time without probes, the last of which ended at `end_ns`. */
static void add_blindness(struct gaps *gaps, uint64_t blind_ns, uint64_t end_ns)
{
    if (blind_ns <= gaps->blind_ns)
        return;
    add(gaps, (struct gap){gaps->paused ? GAP_PAUSED : GAP_NO_PROBES,
                           metric_gain(blind_ns - gaps->blind_ns, end_ns), end_ns, 0});
    gaps->blind_ns = blind_ns;
    gaps->paused = gaps->session->guard.lifted;
}

void gaps_look(struct gaps *gaps, uint64_t past_ns)
{
    const struct session *session = gaps->session;

    add_losses(gaps, GAP_LOST_MARKERS, &gaps->lost_markers, lost_markers(session));
    add_losses(gaps, GAP_LOST_GC_PAUSES, &gaps->lost_pauses, session->state->lost_pauses);
    gaps->paused |= session->guard.lifts != gaps->lifts;
    gaps->lifts = session->guard.lifts;
    add_blindness(gaps, session->blind_total_ns, session->blind_until_ns);
    gaps->looked_ns = MAX(gaps->looked_ns, past_ns);
}

uint64_t gaps_settle(struct gaps *gaps)
{
    uint64_t now_ns = session_now_ns(gaps->session);

    gaps_look(gaps, now_ns);
    add_blindness(gaps, session_blind_ns(gaps->session, now_ns), now_ns);
    return now_ns;
}

void gaps_drop(struct gaps *gaps, uint64_t time_ns)
{
    uint64_t from_ns = gaps->dropping ? MIN(gaps->dropped_ns, time_ns) : time_ns;

    add(gaps, (struct gap){GAP_QUEUE_FULL, from_ns, time_ns, 1});
    gaps->dropping = true;
    gaps->dropped_ns = MAX(gaps->dropped_ns, time_ns);
}
