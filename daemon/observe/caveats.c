#include "observe/caveats.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/proc.h"
#include "model/calls.h"
#include "observe/attachment.h"
#include "observe/reduced.h"

#define NO_RUN_DELAY "this kernel does not time waits for a CPU; it needs CONFIG_SCHED_INFO=y"
#define NO_PRICE "the cost of this program's probes could not be measured on this host"
#define NO_TICKS "no timer tick of the kernel fell in a window; measure for longer"
#define CLAMPED                                                                                    \
    "the CPU time and waits of some windows read more than their wall time and were cut to fit, "  \
    "so their split is uncertain"
/* The clocks behind the meters differ by microseconds, which is not worth a note. */
#define CLAMPED_NOTED_PERCENT 1
#define CLAMPED_NOTED_NS 1000000
/* The probes' share of a burst from which the slowing of its windows is worth a note. */
#define SLOWED_NOTED_SHARE 0.1
#define NEVER_COUNTED                                                                              \
    "its counter never ran during a window: more events are asked for on this host than the CPU "  \
    "has counters"

static void add_named_columns(const struct session *session, struct caveats *caveats)
{
    const struct target *program = session_program(session);
    unsigned offered = target_traced_runtime(program)->ops->offers;

    for (unsigned metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];
        struct column column = {info->name, info->unit, metric,
                                target_why_unmet(program, info->needs)};
        bool planned =
            metric_set_has(&session_model(session)->plans[THREAD_HASKELL].wanted, metric);

        /* What does not apply to the program, or was not asked for, is not missing. */
        if (info->estimated || ((info->needs & NEEDS_HASKELL & ~offered) && !planned) ||
            ((info->needs & NEEDS_WHOLE_PROCESS) && !session_options(session)->whole_process) ||
            ((info->needs & NEEDS_PRICE) && !session_has_markers(session)))
            continue;
        if ((info->needs & NEEDS_RUN_DELAY) &&
            !kernel_has_run_delay(session_manager(session)->kernel))
            column.unavailable = NO_RUN_DELAY;
        else if (!column.unavailable && (info->needs & NEEDS_PRICE) &&
                 metric_set_size(&session_model(session)->plans[THREAD_OS].wanted) &&
                 !metric_set_has(&session_model(session)->plans[THREAD_OS].wanted, metric))
            column.unavailable = NO_PRICE;
        caveats->columns[caveats->column_count++] = column;
    }
}

static bool never_counted(const struct span *span, enum metric metric)
{
    bool had_chance = false;

    for (const struct row *row = span ? span->tally->rows : NULL; row; row = row->hh.next) {
        if (figures_stat(&row->figures, metric)->count)
            return false;
        had_chance |= figures_stat(&row->figures, METRIC_CPU)->count != 0;
    }
    return had_chance;
}

static bool lacks_ticks(const struct span *span)
{
    bool had_chance = false;

    for (const struct row *row = span->tally->rows; row; row = row->hh.next) {
        if (row->figures.sums[TAG_USER_TICKED_NS] || row->figures.sums[TAG_SYSTEM_TICKED_NS])
            return false;
        had_chance |= figures_stat(&row->figures, METRIC_PROCESS_CPU)->count != 0;
    }
    return had_chance;
}

static bool is_much_clamped(const struct span *span)
{
    for (const struct row *row = span->tally->rows; row; row = row->hh.next) {
        uint64_t clamped_ns = row->figures.sums[TAG_CLAMPED_NS];
        uint64_t wall_ns = figures_stat(&row->figures, METRIC_WALL)->total;

        if (clamped_ns > CLAMPED_NOTED_NS && clamped_ns > wall_ns / 100 * CLAMPED_NOTED_PERCENT)
            return true;
    }
    return false;
}

static void add_event_columns(const struct session *session, const struct span *span,
                              struct caveats *caveats)
{
    static const enum metric task_metrics[] = {[EVENT_TASK_FAULTS] = METRIC_FAULTS,
                                               [EVENT_TASK_SWITCHES] = METRIC_SWITCHES,
                                               [EVENT_TASK_CLOCK] = METRIC_CPU};
    const struct counter_set *counters = session_status(session).counters;
    unsigned counter = 0;

    for (size_t i = 0; counters && i < session_options(session)->events.count; i++) {
        const struct event *event = &session_options(session)->events.events[i];
        struct column column = {.name = event->name,
                                .unit = event->in_nanoseconds ? "ns" : "count"};

        if (counters->unavailable[i][0]) {
            column.metric = METRIC_NONE;
            column.unavailable = counters->unavailable[i];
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

__attribute__((format(printf, 2, 3))) static void add_note(void *context, const char *format, ...)
{
    struct caveats *caveats = context;
    va_list arguments;

    if (caveats->note_count == NOTES_MAX)
        return;
    va_start(arguments, format);
    vsnprintf(caveats->notes[caveats->note_count++], NOTE_BYTES, format, arguments);
    va_end(arguments);
}

static bool has_left_calls(const struct span *span)
{
    for (const struct tag_counts *counts = span->tally->tags; counts; counts = counts->hh.next) {
        if (counts->sums[TAG_POINTS] && strstr(counts->tag->text, CALLS_LEFT_SUFFIX))
            return true;
    }
    return false;
}

static void add_call_notes(const struct session *session, const struct span *span,
                           struct caveats *caveats)
{
    const struct target *program = session_program(session);
    bool has_stepped = false;
    size_t followed = 0;

    for (size_t i = 0; i < program->call_count; i++) {
        has_stepped |= program->calls[i].stepped;
        followed += program->calls[i].enters && !program->calls[i].name;
    }
    if (program->function_count && program->call_count)
        add_note(caveats, "calls that the compiler inlined are not seen");
    if (followed)
        add_note(caveats,
                 "windows go on through tail calls, so every call of %zu more function(s) is "
                 "probed, whoever makes it",
                 followed);
    if (has_stepped && session_guard(session)->hit_ns[true] &&
        session_model(session)->plans[THREAD_OS].marker_cost_ns)
        add_note(
            caveats,
            "probes on some returns or entries are single-stepped and cost %.1f us each. "
            "A window includes that of its entry and those inside it; --corrected subtracts them",
            (double)session_guard(session)->hit_ns[true] / 1e3);
    if (span && program->function_count && has_left_calls(span))
        add_note(
            caveats,
            "a call that is \"left by a tail call\" went on in another file, through a pointer "
            "or in code that cannot be probed. Its window ends at that jump, and lacks the "
            "time after it");
}

static bool needs_no_quotes(const char *word)
{
    for (const char *at = word; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("._-@", *at))
            return false;
    }
    return isalnum((unsigned char)word[0]);
}

/* A rule or `perfctl run` follows forks by itself. */
static void add_worker_note(const struct session *session, struct caveats *caveats)
{
    enum {
        COUNTED = 64,
        NAMED = 4
    };
    char list[NAMED * 12 + 8] = "", name[16], selector[32];
    pid_t children[COUNTED];
    size_t found, count = 0;

    if (!session_is_tracing(session) || attachment_rule(session)[0] ||
        session_options(session)->held)
        return;
    found = proc_forked_children(session_pid(session), children, COUNTED);
    for (size_t i = 0; i < found; i++) {
        if (!session_find(session_manager(session), children[i]))
            children[count++] = children[i];
    }
    if (!count)
        return;
    for (size_t i = 0; i < count && i < NAMED; i++)
        snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%d", i ? ", " : "",
                 children[i]);
    proc_comm(children[0], name, sizeof(name));
    if (needs_no_quotes(name))
        snprintf(selector, sizeof(selector), "--comm %s", name);
    else
        snprintf(selector, sizeof(selector), "--pid %d", children[0]);
    add_note(caveats,
             "the process has %s%zu forked worker(s) that are not traced (%s%s), and their windows "
             "are not in these figures. To cover them, use `perfctl attach %s`%s",
             found == COUNTED ? "at least " : "", count, list, count > NAMED ? ", ..." : "",
             selector,
             session_options(session)->wanted.count ? " with the same --func and --usdt" : "");
}

static void add_ended_worker_note(const struct session *session, struct caveats *caveats)
{
    const struct trace_options *options = session_options(session);
    uint64_t count = session_state(session)->unseen_children;

    if (!count)
        return;
    if (attachment_rule(session)[0]) {
        if (options->wanted.count || options->http)
            add_note(caveats,
                     "since the attach, %" PRIu64 " forked process(es) ended before a rule could "
                     "attach to them; their windows were not seen. To cover them, start the "
                     "program with `perfctl run`",
                     count);
    } else if (!options->held && session_has_markers(session)) {
        add_note(caveats,
                 "since the attach, %" PRIu64 " forked worker(s) ended without being traced, and "
                 "any windows of theirs are not in these figures. To cover such workers, start the "
                 "program with `perfctl run`%s",
                 count, options->http ? "" : ", or give it a rule in perfd.conf");
    }
}

static bool bursts_are_slowed(const struct process_totals *totals)
{
    return measure_overhead(totals->probe_ns, totals->cpu_ns,
                            metric_gain(totals->blind_ns, totals->time_ns)) > SLOWED_NOTED_SHARE;
}

static void add_loss_notes(const struct span *span, struct caveats *caveats)
{
    const struct session *session = span->session;
    struct process_totals totals = span_totals(span);
    struct runtime_losses losses = {
        totals.layout_errors, span->tally->unread_markers, totals.lost_records,
        session_status(session).threads->threads_max, totals.http_counts};

    target_add_loss_notes(session_program(session), &losses, add_note, caveats);
    if (totals.lost_records)
        add_note(caveats,
                 "%" PRIu64 " records other than markers were lost, so threads, their labels and "
                 "their totals may be missing",
                 totals.lost_records);
    if (totals.pauses)
        add_note(caveats,
                 "to keep their cost under %g%%, the probes were live only in bursts. Counts and "
                 "totals are those of the bursts, except that the totals of an OS thread include "
                 "the pauses. A window that reaches into a pause is dropped, "
                 "long ones more often than short, so percentiles and means are biased%s. "
                 "--max-overhead, or max-overhead in a rule, raises the limit or turns it off",
                 session_guard(session)->lifted_percent,
                 bursts_are_slowed(&totals) ? ". The probes also slow the windows within a burst, "
                                              "so times can be far too high as well as too low"
                                            : " low");
    else if (totals.blind_ns && session_status(session).met_debugger)
        add_note(caveats,
                 "a debugger had a breakpoint on an instruction that perfd probes. Nothing "
                 "is traced until it has left, and that time lowers the coverage");
    else if (!session_is_tracing(session) && session_coverage(session)->unscanned_since_ns)
        add_note(caveats, "the process ended before perfd could look at the libraries that it "
                          "loaded last; any markers in them were not seen");
    else if (totals.blind_ns && span->start.time_ns < session_status(session).started_ns)
        add_note(caveats, "a rule attaches to a new process only once it runs. Windows before that "
                          "were not seen, and that time lowers the coverage");
    else if (totals.blind_ns)
        add_note(caveats,
                 "for %.1f ms the probes were being renewed, after an exec, a new library or the "
                 "end of the thread that held them; markers in that time were not seen",
                 (double)totals.blind_ns / 1e6);
}

/* A window can begin before the span does. */
static unsigned missing_in(const struct span *span)
{
    unsigned missing = span_missing(span);

    for (const struct row *row = span->tally->rows; row; row = row->hh.next)
        missing |= figures_missing(&row->figures);
    return missing;
}

void caveats_collect(const struct session *session, const struct span *span,
                     struct caveats *caveats)
{
    const struct target *program = session_program(session);
    const struct failure *scan_failure = session_status(session).scan_failure;
    struct runtime_status status = session_runtime_status(session);

    caveats->column_count = caveats->note_count = 0;
    caveats->no_ticks = span && lacks_ticks(span) ? NO_TICKS : NULL;
    caveats->clamped = span && is_much_clamped(span) ? CLAMPED : NULL;
    caveats->missing = span ? missing_in(span) : 0;
    if (!program)
        return;
    add_named_columns(session, caveats);
    add_event_columns(session, span, caveats);
    if (session_is_forfeit(session))
        add_note(caveats, "the trace ended when the process changed its user or its privileges");
    target_add_notes(program, &status, add_note, caveats);
    if (session_options(session)->wanted.count)
        add_call_notes(session, span, caveats);
    if (scan_failure->code && scan_failure->code != -ESRCH)
        add_note(caveats, "the probes could not be renewed: %s", scan_failure->message);
    if (session_guard(session)->overruled)
        add_note(caveats, "while a debugger was attached, the probes could not be lifted, and cost "
                          "more than the limit");
    add_worker_note(session, caveats);
    add_ended_worker_note(session, caveats);
    if (span && span->tally->shared_requests)
        add_note(caveats,
                 "%" PRIu64 " requests have only their wall time and status, since their thread "
                 "served other requests meanwhile, or passes requests to and from other threads. "
                 "Other metrics are those of the rest, and the cost outside windows is not known",
                 span->tally->shared_requests);
    if (span && span->tally->forks_unknown)
        add_note(caveats,
                 "%" PRIu64 " windows have no figures with forks, and their waits for forks count "
                 "as MVar or STM: records were lost during them, or too many threads, windows or "
                 "jobs worked together",
                 span->tally->forks_unknown);
    if (caveats->missing)
        add_note(caveats, "%s", reduced_note(caveats->missing));
    if (span && span->hold.http_changed)
        add_note(caveats, "HTTP requests were measured for only part of this time, so their counts "
                          "and rates are too low");
    if (caveats->clamped)
        add_note(caveats, "%s", caveats->clamped);
    if (span)
        add_loss_notes(span, caveats);
}

int caveats_no_markers(const struct session *session, struct failure *failure)
{
    const struct target *target = session_program(session);
    const struct runtime *runtime = target_runtime(target);

    if (runtime->refused[0])
        return failure_set(failure, -ENODATA, "cannot trace the %s code of process %d (%s): %s",
                           runtime->ops->language, session_pid(session), target->comm,
                           runtime->refused);
    return failure_set(failure, -ENODATA,
                       "no markers in process %d (%s): it is no Haskell program, and nothing that "
                       "it has loaded uses perfmark.h. Mark the code with perfmark_start and "
                       "perfmark_end, or with traceEventIO \"START:tag\" and \"END:tag\"; or name "
                       "a function with --func%s%s",
                       session_pid(session), target->comm, target->note_count ? ". Also, " : "",
                       target->note_count ? target->notes[0] : "");
}

void caveats_legend(const struct caveats *caveats, bool corrected, struct legend *legend)
{
    *legend = (struct legend){0};
    for (size_t i = 0; i < caveats->column_count; i++)
        legend_add(legend, caveats->columns[i].name, caveats->columns[i].unit, false,
                   caveats->columns[i].metric);
    if (corrected) {
        legend_add(legend, metric_table[METRIC_WALL].name, "ns", true, METRIC_CORRECTED_WALL);
        legend_add(legend, metric_table[METRIC_CPU].name, "ns", true, METRIC_CORRECTED_CPU);
    }
}
