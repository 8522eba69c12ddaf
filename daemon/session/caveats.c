#include "session/caveats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/calls.h"

#define NO_RUN_DELAY "this kernel does not time waits for a CPU; it needs CONFIG_SCHED_INFO=y"
#define NO_TICKS "no timer tick of the kernel fell in a window; measure for longer"
#define NEVER_COUNTED                                                                              \
    "its counter never ran during a window: more events are asked for on this host than the CPU "  \
    "has counters"

static void add_named_columns(const struct session *session, struct caveats *caveats)
{
    const struct ghc_runtime *ghc = session->subject->ghc;
    bool haskell = ghc && !ghc->refused[0];

    for (unsigned metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];
        struct column column = {info->name, info->unit, metric, NULL};
        uint32_t planned = session->model->plans[THREAD_HASKELL].wanted & METRIC_BIT(metric);

        /* What does not apply to the program, or was not asked for, is not missing. */
        if (((info->needs & NEEDS_HASKELL) && !haskell && !planned) ||
            ((info->needs & NEEDS_WHOLE_PROCESS) && !session->options.whole_process))
            continue;
        if ((info->needs & NEEDS_RUN_DELAY) && !kernel_has_run_delay(session->manager->kernel))
            column.unavailable = NO_RUN_DELAY;
        else if (haskell && ghc->no_gc[0] &&
                 ((info->needs & NEEDS_GC) || metric == METRIC_RUNQUEUE))
            column.unavailable = ghc->no_gc;
        else if (haskell && ghc->no_alloc[0] && (info->needs & NEEDS_ALLOC))
            column.unavailable = ghc->no_alloc;
        caveats->columns[caveats->column_count++] = column;
    }
}

static bool never_counted(const struct span *span, enum metric metric)
{
    bool had_chance = false;

    for (const struct row *row = span ? span->tally->rows : NULL; row; row = row->hh.next) {
        if (row->stats[metric].count)
            return false;
        had_chance |= row->stats[METRIC_CPU].count != 0;
    }
    return had_chance;
}

static bool lacks_ticks(const struct span *span)
{
    bool had_chance = false;

    for (const struct row *row = span->tally->rows; row; row = row->hh.next) {
        if (row->user_ticked_ns || row->system_ticked_ns)
            return false;
        had_chance |= row->stats[METRIC_PROCESS_CPU].count != 0;
    }
    return had_chance;
}

static void add_event_columns(const struct session *session, const struct span *span,
                              struct caveats *caveats)
{
    static const enum metric task_metrics[] = {[EVENT_TASK_FAULTS] = METRIC_FAULTS,
                                               [EVENT_TASK_SWITCHES] = METRIC_SWITCHES,
                                               [EVENT_TASK_CLOCK] = METRIC_CPU};
    unsigned counter = 0;

    for (size_t i = 0; session->has_counters && i < session->options.events.count; i++) {
        const struct event *event = &session->options.events.events[i];
        struct column column = {.name = event->name,
                                .unit = event->in_nanoseconds ? "ns" : "count"};

        if (session->counters.unavailable[i][0]) {
            column.metric = METRIC_MAX;
            column.unavailable = session->counters.unavailable[i];
        } else if (event->source != EVENT_PERF) {
            column.metric = task_metrics[event->source];
        } else {
            column.metric = METRIC_COUNTERS + counter++;
            if (never_counted(span, column.metric))
                column.unavailable = NEVER_COUNTED;
        }
        caveats->columns[caveats->column_count++] = column;
    }
}

__attribute__((format(printf, 2, 3))) static void add_note(struct caveats *caveats,
                                                           const char *format, ...)
{
    va_list arguments;

    if (caveats->note_count == NOTES_MAX)
        return;
    va_start(arguments, format);
    vsnprintf(caveats->notes[caveats->note_count++], NOTE_BYTES, format, arguments);
    va_end(arguments);
}

static void add_ghc_notes(const struct session *session, const struct ghc_runtime *ghc,
                          struct caveats *caveats)
{
    if (ghc->refused[0]) {
        add_note(caveats, "Haskell code is not traced: %s", ghc->refused);
        return;
    }
    if (ghc->no_markers[0])
        add_note(caveats, "no Haskell markers: %s", ghc->no_markers);
    else if (ghc->events_gated && !session->ghc_events_on)
        add_note(caveats,
                 "from GHC 9.12, traceEventIO does nothing without the RTS flag -l. Either start "
                 "the program with +RTS -l-au -ol/dev/null, or mark it with the Perfmark module "
                 "(package perfmark), or use --enable-ghc-events%s",
                 ghc->events_flag_address && session->memory_fd >= 0 ? ""
                 : session->phase == PHASE_TRACING || !ghc->events_flag_address
                     ? " (which cannot reach the flag in this process)"
                     : "");
    if (ghc->no_labels[0])
        add_note(caveats, "thread labels may be missing: %s", ghc->no_labels);
    if (ghc->no_wakeups[0] && !ghc->no_markers[0])
        add_note(caveats, "a woken thread's wait for a capability counts as blocked: %s",
                 ghc->no_wakeups);
}

static bool has_left_calls(const struct span *span)
{
    for (const struct tag_counts *counts = span->tally->tags; counts; counts = counts->hh.next) {
        if (counts->points && strstr(counts->tag->text, CALLS_LEFT_SUFFIX))
            return true;
    }
    return false;
}

static void add_call_notes(const struct session *session, const struct span *span,
                           struct caveats *caveats)
{
    const struct target *subject = session->subject;
    bool has_stepped = false;
    size_t followed = 0;

    for (size_t i = 0; i < subject->call_count; i++) {
        has_stepped |= subject->calls[i].stepped;
        followed += subject->calls[i].enters && !subject->calls[i].name;
    }
    if (subject->function_count && subject->call_count)
        add_note(caveats, "calls that the compiler inlined are not seen");
    if (followed)
        add_note(caveats,
                 "windows go on through tail calls, so every call of %zu more function(s) is "
                 "probed, whoever makes it",
                 followed);
    if (has_stepped && session->guard.hit_ns[true] &&
        session->model->plans[THREAD_OS].marker_cost_ns)
        add_note(
            caveats,
            "probes on returns, and on some entries, are single-stepped and cost %.1f us each. "
            "A window includes that of its entry and those inside it; --corrected subtracts them",
            (double)session->guard.hit_ns[true] / 1e3);
    if (span && subject->function_count && has_left_calls(span))
        add_note(
            caveats,
            "a call that is \"left by a tail call\" went on in another file, through a pointer "
            "or in code that cannot be probed. Its window ends at that jump, and lacks the "
            "time after it");
    if (session->rule[0] && session->state->unseen_children)
        add_note(caveats,
                 "since the attach, %" PRIu64
                 " forked process(es) ended before a rule could attach "
                 "to them; their windows were not seen",
                 (uint64_t)session->state->unseen_children);
}

static void add_loss_notes(const struct span *span, struct caveats *caveats)
{
    struct process_totals totals = span_totals(span);

    if (totals.layout_errors)
        add_note(caveats,
                 "%" PRIu64 " probe hits were dropped because GHC's structures were not as its "
                 "code described them; Haskell threads are missing",
                 totals.layout_errors);
    if (totals.lost_records)
        add_note(caveats,
                 "%" PRIu64 " records other than markers were lost, so threads, their labels and "
                 "their totals may be missing",
                 totals.lost_records);
    if (totals.pauses)
        add_note(caveats,
                 "to keep their cost under %g%%, the probes were live only in bursts. Counts and "
                 "totals are those of the bursts. A window that reaches into a pause is dropped, "
                 "long ones more often than short, so percentiles and means are biased low",
                 span->session->guard.lifted_percent);
    else if (span->session->phase != PHASE_TRACING && span->session->unscanned_since_ns)
        add_note(caveats, "the process ended before perfd could look at the libraries that it "
                          "loaded last; any markers in them were not seen");
    else if (totals.blind_ns && span->start.time_ns < span->session->started_ns)
        add_note(caveats, "a rule attaches to a new process only once it runs. Windows before that "
                          "were not seen, and that time lowers the coverage");
    else if (totals.blind_ns)
        add_note(caveats,
                 "for %.1f ms the probes were being renewed, after an exec, a new library or the "
                 "end of the thread that held them; markers in that time were not seen",
                 (double)totals.blind_ns / 1e6);
}

void caveats_collect(const struct session *session, const struct span *span,
                     struct caveats *caveats)
{
    const struct target *subject = session->subject;
    bool is_forfeit = session->changed_hands && !session->options.privileged;

    caveats->column_count = caveats->note_count = 0;
    caveats->no_ticks = span && lacks_ticks(span) ? NO_TICKS : NULL;
    if (!subject)
        return;
    add_named_columns(session, caveats);
    add_event_columns(session, span, caveats);
    if (is_forfeit)
        add_note(caveats, "the trace ended when the process changed its user or its privileges");
    if (subject->ghc)
        add_ghc_notes(session, subject->ghc, caveats);
    for (size_t i = 0; i < subject->note_count; i++)
        add_note(caveats, "%s", subject->notes[i]);
    if (session->options.wanted.count)
        add_call_notes(session, span, caveats);
    if (session->scan_failure.code && session->scan_failure.code != -ESRCH)
        add_note(caveats, "the probes could not be renewed: %s", session->scan_failure.message);
    if (span)
        add_loss_notes(span, caveats);
}

int caveats_no_markers(const struct session *session, struct failure *failure)
{
    const struct target *target = session->subject;

    if (target->ghc)
        return failure_set(failure, -ENODATA,
                           "cannot trace the Haskell code of process %d (%s): %s", session->pid,
                           target->comm, target->ghc->refused);
    return failure_set(failure, -ENODATA,
                       "no markers in process %d (%s): it is no Haskell program, and nothing that "
                       "it has loaded uses perfmark.h. Mark the code with perfmark_start and "
                       "perfmark_end, or with traceEventIO \"START:tag\" and \"END:tag\"; or name "
                       "a function with --func%s%s",
                       session->pid, target->comm, target->note_count ? ". Also, " : "",
                       target->note_count ? target->notes[0] : "");
}
