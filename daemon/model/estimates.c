#include "model/estimates.h"

#include "model/crew.h"
#include "model/forks.h"
#include "model/threads.h"

void estimates_take_sample(struct model *model, uint64_t id, const uint64_t *values)
{
    struct thread *thread = threads_get_live(model, (struct thread_key){id, THREAD_HASKELL});
    struct tally *tally;

    if (!thread)
        return;
    thread->usage.alloc_bytes += values[SAMPLE_UNSEEN_ALLOC];
    if (!values[SAMPLE_CPU])
        return;
    /* A callback works for its caller, and this is the first that is seen of it. */
    if (values[SAMPLE_CALLER] && !thread->sampled_ns && !thread->serves)
        forks_take_fork(model, values[SAMPLE_CALLER] - 1,
                        (uint64_t[FORK_VALUES]){[FORK_TIME] = values[SAMPLE_TIME],
                                                [FORK_PARENT_KIND] = THREAD_HASKELL,
                                                [FORK_CHILD] = id,
                                                [FORK_CHILD_KIND] = THREAD_HASKELL,
                                                [FORK_CHILD_CPU] = thread->totals.cpu_ns});
    thread->sampled_ns += values[SAMPLE_CPU];
    thread->totals.cpu_ns += values[SAMPLE_CPU];
    thread->totals.wall_ns = values[SAMPLE_TIME];
    thread->runs = false;
    DL_FOREACH(model->tallies, tally)
        tally_add_usage(tally, thread, &(struct thread_usage){.cpu_ns = values[SAMPLE_CPU]});
}

void estimates_begin(const struct window *window, const struct reading *end, unsigned missing,
                     struct measurement *measured)
{
    /* An OS thread's own meters need no probe in a runtime. */
    if (window->opener.kind == THREAD_OS) {
        measured->missing = missing & (DETAIL_SLICES | DETAIL_SWITCHES) ? missing & DETAIL_ALL : 0;
        if (missing & DETAIL_SWITCHES)
            measured->clamped_ns = measured->values[METRIC_CPU] = 0;
        return;
    }
    measured->missing = missing;
    measured->clamped_ns = 0;
    /* A sample can stand for more than the whole window. To cut it down would bias the sum. */
    if (missing & DETAIL_SLICES)
        measured->values[METRIC_CPU] =
            metric_gain(window->start.meters[METER_CPU], end->meters[METER_CPU]);
}

/* Returns whether it was there. */
static bool take_away(struct measurement *measured, enum metric metric)
{
    bool present = metric_set_has(&measured->present, metric);

    metric_set_remove(&measured->present, metric);
    return present;
}

/* Without wake-ups, the time between slices cannot be split, nor the probes' share in it known. */
static void take_away_waits(struct measurement *measured)
{
    static const enum metric metrics[] = {
        METRIC_RUNQUEUE,      METRIC_BLOCKED,        METRIC_GC,
        METRIC_BLOCKED_FORKS, METRIC_QUEUED,         METRIC_PROBE,
        METRIC_CORRECTED_CPU, METRIC_CORRECTED_WALL, WAIT_ROWS(METRIC_OF_ROW)};

    for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
        take_away(measured, metrics[i]);
}

static void take_away_counters(struct measurement *measured)
{
    for (unsigned i = 0; i < measured->counter_count; i++)
        take_away(measured, METRIC_COUNTERS + i);
    measured->counter_count = 0;
}

static void take_away_slices(const struct window *window, struct measurement *measured)
{
    bool sampled = !(measured->missing & OUTAGE_SAMPLES);

    measured->cpu_estimated = take_away(measured, METRIC_CPU) && sampled;
    measured->forks_estimated = take_away(measured, METRIC_CPU_WITH_FORKS) && sampled;
    if (!sampled)
        measured->self_cpu_ns = 0;
    /* No marker was hit where it begins. */
    if (window->resumed)
        take_away(measured, METRIC_ALLOC);
    take_away(measured, METRIC_FAULTS);
    take_away(measured, METRIC_SWITCHES);
    take_away_counters(measured);
}

/* Such a one may have woken the window's thread, and has not said what it had allocated by then. */
static bool has_running_fork(const struct window *window)
{
    for (const struct worker *worker = window->crew ? window->crew->live : NULL; worker;
         worker = worker->next) {
        if (!worker->rests && worker->thread->runs)
            return true;
    }
    return false;
}

void estimates_finish(const struct window *window, struct measurement *measured)
{
    bool of_haskell = window->opener.kind == THREAD_HASKELL;
    unsigned missing = measured->missing;

    if ((missing & (DETAIL_FORKS | DETAIL_SWITCHES)) || !of_haskell) {
        take_away(measured, METRIC_FORKS);
        take_away(measured, METRIC_CPU_WITH_FORKS);
        measured->forks_unknown = false;
    }
    if ((missing & (DETAIL_SLICES | DETAIL_SWITCHES)) || has_running_fork(window))
        take_away(measured, METRIC_ALLOC_WITH_FORKS);
    if (missing & DETAIL_SLICES) {
        take_away(measured, METRIC_GC_CPU);
        take_away(measured, METRIC_RTS_CPU);
    }
    if (of_haskell || (missing & DETAIL_SWITCHES))
        take_away_waits(measured);
    if (!of_haskell && (missing & DETAIL_SWITCHES)) {
        take_away(measured, METRIC_CPU);
        take_away_counters(measured);
    }
    if (of_haskell && (missing & DETAIL_SLICES))
        take_away_slices(window, measured);
}
