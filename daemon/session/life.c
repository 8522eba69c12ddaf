#include "session/life.h"

#include <stddef.h>

#include <utlist.h>

#define SCAN_NEEDS (NEED_SCAN | NEED_REPLACE | NEED_RESTART)

void life_init(struct life *life)
{
    *life = (struct life){.phase = PHASE_TRACING, .needs = NEED_SCAN};
}

static void end_job(struct life *life)
{
    if (life->job == JOB_SCAN)
        life->scans_done = life->scans_begun;
    else if (life->job == JOB_CLOSE)
        life->phase = PHASE_CLOSED;
    life->job = JOB_NONE;
}

/* Those who wait for probes wait for them to be back. */
static void end_pause(struct life *life)
{
    life->pausing = false;
    life->needs |= NEED_SCAN;
    for (struct waiter *waiter = life->waiters; waiter; waiter = waiter->next) {
        if (waiter->reason == WAIT_PROBES)
            waiter->scans = life->scans_begun + 1;
    }
}

void life_handle(struct life *life, enum life_event event)
{
    switch (event) {
    case LIFE_CODE_CHANGED:
        life->needs |= NEED_SCAN;
        break;
    case LIFE_PROBES_STALE:
        life->needs |= NEED_SCAN | NEED_REPLACE;
        break;
    case LIFE_PROBES_LOST:
        life->needs |= SCAN_NEEDS;
        break;
    case LIFE_EXEC:
        life->needs = (life->needs | SCAN_NEEDS) & ~NEED_RUNTIME_CHECK;
        life->scan_outdated = life->job == JOB_SCAN;
        break;
    case LIFE_EXITED:
        life->exited = true;
        break;
    case LIFE_RING_PRESSED:
        life->needs |= NEED_GROW;
        break;
    case LIFE_RUNTIME_CHANGED:
        life->needs |= NEED_RUNTIME_CHECK;
        break;
    case LIFE_COST_CHANGED:
        life->needs |= NEED_COST_REVIEW;
        break;
    case LIFE_LIFTED:
        life->pausing = true;
        life->needs |= NEED_RESTART | NEED_DRAIN;
        break;
    case LIFE_DRAINED:
        life->needs &= ~NEED_DRAIN;
        break;
    case LIFE_PAUSE_OVER:
        end_pause(life);
        break;
    case LIFE_RETIRING:
        life->retiring++;
        break;
    case LIFE_RETIRED:
        life->retiring--;
        break;
    case LIFE_SCAN_FAILED:
        life->needs |= life->scan_needs & ~NEED_SCAN;
        end_job(life);
        break;
    case LIFE_SCAN_DISCARDED:
        life->needs |= life->scan_needs;
        life->job = JOB_NONE;
        break;
    case LIFE_JOB_DONE:
        end_job(life);
        break;
    case LIFE_STOPPED:
        life->phase = PHASE_STOPPED;
        break;
    }
}

void life_add_waiter(struct life *life, struct waiter *waiter, uint64_t ring_end)
{
    waiter->scans =
        waiter->reason == WAIT_PROBES ? life->scans_begun + !!(life->needs & NEED_SCAN) : 0;
    waiter->ring_end = ring_end;
    DL_APPEND(life->waiters, waiter);
}

void life_remove_waiter(struct life *life, struct waiter *waiter)
{
    DL_DELETE(life->waiters, waiter);
}

void life_change_ring(struct life *life, uint64_t ring_end)
{
    for (struct waiter *waiter = life->waiters; waiter; waiter = waiter->next)
        waiter->ring_end = ring_end;
}

static bool is_needed(const struct life *life, const struct life_facts *facts)
{
    for (const struct waiter *waiter = life->waiters; waiter; waiter = waiter->next) {
        if (waiter->reason != WAIT_RELEASE)
            return true;
    }
    return facts->held;
}

static bool is_ready(const struct life *life, const struct life_facts *facts,
                     const struct waiter *waiter)
{
    if (waiter->reason == WAIT_RELEASE)
        return life->phase == PHASE_CLOSED || (life->phase == PHASE_TRACING && facts->held);
    if (life->phase != PHASE_TRACING)
        return true;
    if (life->exited || facts->forfeit || facts->ring_read < waiter->ring_end)
        return false;
    if (waiter->reason == WAIT_PROBES &&
        ((life->needs & NEED_RUNTIME_CHECK) || life->job == JOB_RUNTIME))
        return false;
    return life->scans_done >= waiter->scans || life->pausing;
}

/* Returns those of the needs that there were. */
static unsigned take(struct life *life, unsigned needs)
{
    needs &= life->needs;
    life->needs &= ~needs;
    return needs;
}

static enum life_step begin(struct life *life, enum life_job job, enum life_step step)
{
    life->job = job;
    return step;
}

static enum life_step next_job(struct life *life)
{
    if (take(life, NEED_RUNTIME_CHECK))
        return begin(life, JOB_RUNTIME, STEP_CHECK_RUNTIME);
    if (take(life, NEED_GROW))
        return begin(life, JOB_GROW, STEP_GROW);
    if (!(life->needs & NEED_SCAN) || life->pausing)
        return STEP_WAIT;
    life->scan_needs = take(life, SCAN_NEEDS);
    life->scan_outdated = false;
    life->scans_begun++;
    return begin(life, JOB_SCAN, STEP_SCAN);
}

enum life_step life_next(struct life *life, const struct life_facts *facts,
                         struct waiter **answered)
{
    /* All else comes after the records of the old ring, or of the lifted probes. */
    if (life->job == JOB_GROW || (life->needs & NEED_DRAIN))
        return STEP_WAIT;
    if (life->phase == PHASE_TRACING && !life->job) {
        if (life->exited)
            return STEP_STOP;
        if (facts->forfeit || !is_needed(life, facts))
            return facts->runtime_written ? begin(life, JOB_RUNTIME, STEP_RESTORE_RUNTIME)
                                          : STEP_STOP;
        if (facts->guarded && take(life, NEED_COST_REVIEW))
            return STEP_REVIEW_COST;
    }
    for (*answered = life->waiters; *answered; *answered = (*answered)->next) {
        if (is_ready(life, facts, *answered)) {
            life_remove_waiter(life, *answered);
            return STEP_ANSWER;
        }
    }
    if (life->job)
        return STEP_WAIT;
    if (life->phase == PHASE_TRACING)
        return next_job(life);
    if (life->phase == PHASE_STOPPED)
        return life->retiring ? STEP_WAIT : begin(life, JOB_CLOSE, STEP_CLOSE);
    return facts->held ? STEP_WAIT : STEP_FREE;
}
