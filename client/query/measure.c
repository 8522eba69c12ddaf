#include "query/measure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/memory.h"
#include "link/selection.h"
#include "query/fetch.h"
#include "query/range.h"
#include "query/suggest.h"
#include "render/units.h"
#include "report/merge.h"
#include "report/report.h"
#include "support/interval.h"
#include "support/text.h"

struct measurement {
    const struct options *options;
    const char *method;
    measure_printer *print;
    struct daemon daemon;
    struct view view;
    struct region *region;
    struct reports reports;
    struct strings gaps; /* what the reports leave out */
    bool failed;         /* for some process */
    bool broken;         /* the connection is of no more use */
};

/* The replies of Measure. */
struct spans {
    struct opened *items[INTERVAL_MAX_PROCESSES];
    size_t count;
};

/* Says why a call about `process` failed, if it did. Returns whether it succeeded. */
static bool check(struct measurement *measurement, const char *comm, long long pid, int error)
{
    const char *message = measurement->daemon.connection.message;

    if (!error)
        return true;
    measurement->failed = true;
    measurement->broken = error != -EREMOTEIO;
    if (measurement->options->pid || measurement->broken) {
        text_say("%s", message);
    } else {
        text_say("%s (pid %lld): %s", comm, pid, message);
        notes_add(measurement->region, &measurement->gaps,
                  "%s (pid %lld) is missing from the report", comm, pid);
    }
    if (connection_refused(&measurement->daemon.connection, "NoMarkers"))
        suggest_http((pid_t)pid);
    return false;
}

static struct report *fetch(struct measurement *measurement, const char *key, int64_t value)
{
    const struct query query = {&measurement->daemon.connection, measurement->options,
                                measurement->region, key, value};

    if (strcmp(measurement->method, "Windows") == 0)
        return fetch_windows(&query, &measurement->view);
    return strcmp(measurement->method, "Slow") == 0 ? fetch_slow(&query) : fetch_threads(&query);
}

static struct opened *open_span(struct measurement *measurement, const struct options *options,
                                pid_t pid)
{
    json_t *request = options_trace_request(options, pid);

    if (strcmp(measurement->method, "Threads") == 0)
        json_object_set_new(json_object_get(request, "options"), "any_program", json_true());
    return connection_read(&measurement->daemon.connection, "Measure", request, &opened_shape);
}

static int release(struct measurement *measurement, const struct opened *opened)
{
    return connection_call(&measurement->daemon.connection, "Release",
                           json_pack("{s:I}", "span", (json_int_t)opened->span), NULL);
}

/* Returns the exit status. */
static int print_reports(struct measurement *measurement, bool check_view)
{
    int status = measurement->failed ? STATUS_FAILED : STATUS_DONE;
    struct report *report;

    if (!measurement->reports.count || measurement->broken)
        return STATUS_FAILED;
    if (measurement->options->pid) {
        report = measurement->reports.items[0];
    } else {
        report = merge_matches(&measurement->reports);
        report->complete = (struct flag){true, measurement->gaps.count == 0};
        list_each(gap, &measurement->gaps)
            report_note(report, "%s", gap->text);
    }
    if (check_view && view_check(&measurement->view, report) < 0)
        status = STATUS_USAGE;
    else
        measurement->print(stdout, report, &measurement->view, measurement->options->format);
    fflush(stdout);
    report = measurement->reports.items[0];
    if (strcmp(measurement->method, "Windows") == 0 &&
        !(measurement->options->given & (OPTION(HTTP) | OPTION(ROUTE))) &&
        !list_any(each, &measurement->reports,
                  each->http.present || each->ended || !report_is_silent(each)))
        suggest_http((pid_t)number_or_zero(report->pid));
    return status;
}

/* perfd alone knows whether two lists name the same events, so a short span puts the question. */
static int check_tracing_options(struct measurement *measurement, const struct report *report)
{
    struct options asked = *measurement->options;
    struct opened *opened;
    int error;

    asked.given &= ~OPTIONS_APPLIED_LATER;
    if (!(asked.given & (OPTIONS_TRACING | OPTION(OTHERS))))
        return 0;
    if (report->ended) {
        if (asked.given & OPTIONS_TRACING)
            text_say("process %lld has ended, so the options of its attach apply, not those given "
                     "here",
                     (long long)number_or_zero(report->pid));
        return 0;
    }
    opened = open_span(measurement, &asked, (pid_t)number_or_zero(report->pid));
    error = opened ? release(measurement, opened) : measurement->daemon.connection.failure;
    reply_free(opened);
    return error;
}

static int collect_attached(struct measurement *measurement, pid_t pid)
{
    struct report *report = fetch(measurement, "pid", pid);
    int error = report ? check_tracing_options(measurement, report)
                       : measurement->daemon.connection.failure;

    if (!error)
        list_add(measurement->region, &measurement->reports, report);
    return error;
}

static int print_attached(struct measurement *measurement)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if ((measurement->options->given & OPTIONS_APPLIED_LATER) >> id & 1)
            text_say("%s cannot change the figures since the attach; give it to 'perfctl attach', "
                     "or add --duration",
                     option_specs[id].name);
    return print_reports(measurement, true);
}

static void announce(const struct options *options, const struct spans *spans)
{
    const struct process *first = &spans->items[0]->process;
    char *subject = spans->count > 1
                        ? memory_format("%zu processes", spans->count)
                        : memory_format("%s (pid %lld)", first->comm, (long long)first->pid);

    if (!options->duration_ns)
        text_say("measuring %s until %s; Ctrl-C stops and reports", subject,
                 spans->count > 1 ? "they end" : "it ends");
    else if (isatty(STDERR_FILENO))
        text_say("measuring %s for %s", subject, units_time((double)options->duration_ns).text);
    free(subject);
}

static void open_spans(struct measurement *measurement, const struct selection *processes,
                       struct interval *interval, struct spans *spans)
{
    for (size_t i = 0; i < processes->count && !measurement->broken; i++) {
        const struct match *process = &processes->items[i];
        struct opened *opened;

        interval_watch(interval, process->pid);
        opened = open_span(measurement, measurement->options, process->pid);
        if (check(measurement, process->comm, process->pid, measurement->daemon.connection.failure))
            spans->items[spans->count++] = opened;
        else
            interval_unwatch_last(interval);
    }
}

/* A metric need only exist in one of the processes. */
static bool view_fits(const struct measurement *measurement, const struct spans *spans)
{
    struct report all = {.runtime = "native", .region = measurement->region};

    for (size_t i = 0; i < spans->count; i++) {
        const struct process *process = &spans->items[i]->process;

        if (strcmp(process->runtime, "native") != 0)
            all.runtime = process->runtime;
        list_each(event, &process->events)
            list_add(all.region, &all.events, event);
        list_each(reason, &process->unavailable)
            list_add(all.region, &all.unavailable, reason);
    }
    return view_check(&measurement->view, &all) == 0;
}

static void collect_spans(struct measurement *measurement, const struct spans *spans)
{
    for (size_t i = 0; i < spans->count && !measurement->broken; i++) {
        const struct opened *opened = spans->items[i];
        struct report *report = fetch(measurement, "span", opened->span);

        if (check(measurement, opened->process.comm, opened->process.pid,
                  measurement->daemon.connection.failure))
            list_add(measurement->region, &measurement->reports, report);
    }
}

static int measure_spans(struct measurement *measurement, const struct selection *processes)
{
    struct interval interval;
    struct spans spans = {0};
    bool misused;
    int status;

    if (processes->count > INTERVAL_MAX_PROCESSES) {
        text_say("%zu processes match, and at most %d can be measured at once; attach them, and "
                 "ask without --duration",
                 processes->count, INTERVAL_MAX_PROCESSES);
        return STATUS_FAILED;
    }
    interval_open(&interval);
    open_spans(measurement, processes, &interval, &spans);
    misused = spans.count > 0 && !view_fits(measurement, &spans);
    if (spans.count > 0 && !misused && !measurement->broken) {
        announce(measurement->options, &spans);
        interval_wait(&interval, measurement->options->duration_ns,
                      measurement->daemon.connection.fd);
        collect_spans(measurement, &spans);
    }
    interval_close(&interval);
    status = misused ? STATUS_USAGE : print_reports(measurement, false);
    for (size_t i = 0; i < spans.count; i++) {
        struct opened *opened = spans.items[i];

        if (!measurement->broken && !check(measurement, opened->process.comm, opened->process.pid,
                                           release(measurement, opened)))
            status = STATUS_FAILED;
        reply_free(opened);
    }
    return status;
}

/* Frees `processes`, which is NULL after a failure. */
static int measure_selection(struct measurement *measurement, struct selection *processes)
{
    int status = processes ? measure_spans(measurement, processes) : STATUS_FAILED;

    free(processes);
    return status;
}

static int measure_pid(struct measurement *measurement)
{
    pid_t pid = measurement->options->pid;
    bool timed = measurement->options->duration_ns;
    int error = timed ? 0 : collect_attached(measurement, pid);

    /* A range lies in the past, which no new measurement reaches. */
    if (timed || (error && !(measurement->options->given & OPTIONS_RANGE) &&
                  connection_refused(&measurement->daemon.connection, "NotAttached")))
        return measure_selection(measurement, selection_of_pid(pid));
    return check(measurement, "", pid, error) ? print_attached(measurement) : STATUS_FAILED;
}

/* Whether a call by that pid, or with 0 by any, reaches one of them. */
static bool can_reach(const struct selection *attached, pid_t pid)
{
    for (size_t i = 0; i < attached->count; i++)
        if ((!pid || attached->items[i].pid == pid) && !attached->items[i].superseded)
            return true;
    return false;
}

/* The figures of some workers, or of the one before a restart, must not pass for the whole. */
static void note_unattached(struct measurement *measurement, const struct selection *attached)
{
    struct selection *running =
        selection_running(&measurement->daemon, &measurement->options->selector, false);

    for (size_t i = 0; running && i < running->count; i++)
        if (!can_reach(attached, running->items[i].pid))
            notes_add(measurement->region, &measurement->gaps,
                      "%s (pid %d) matches too, but is not attached", running->items[i].comm,
                      running->items[i].pid);
    free(running);
}

static int read_matches(struct measurement *measurement, const struct selection *attached)
{
    for (size_t i = 0; i < attached->count; i++) {
        const struct match *process = &attached->items[i];

        if (process->superseded)
            notes_add(measurement->region, &measurement->gaps,
                      "an ended %s is missing from the report, as another process took pid %d",
                      process->comm, process->pid);
        else if (!measurement->broken)
            check(measurement, process->comm, process->pid,
                  collect_attached(measurement, process->pid));
    }
    if (!measurement->broken)
        note_unattached(measurement, attached);
    return print_attached(measurement);
}

static int measure_matches(struct measurement *measurement)
{
    const struct selector *selector = &measurement->options->selector;
    struct daemon *daemon = &measurement->daemon;
    struct selection *attached;
    int status;

    if (measurement->options->duration_ns)
        return measure_selection(measurement, selection_to_measure(daemon, selector));
    attached = selection_attached(daemon, selector);
    if (!attached)
        return STATUS_FAILED;
    status = can_reach(attached, 0)
                 ? read_matches(measurement, attached)
                 : measure_selection(measurement, selection_running(daemon, selector, true));
    free(attached);
    return status;
}

int measure_and_print(const struct options *options, const char *method, measure_printer *print)
{
    /* perfctl exits next, so the time to free a large report is saved. */
    static struct region region;
    struct measurement measurement = {.options = options,
                                      .method = method,
                                      .print = print,
                                      .view = options->view,
                                      .region = &region};
    int status;

    if (daemon_open(&measurement.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    status = options->pid ? measure_pid(&measurement) : measure_matches(&measurement);
    daemon_close(&measurement.daemon);
    return status;
}
