#include "commands/measure.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "commands/fetch.h"
#include "commands/interval.h"
#include "commands/range.h"
#include "link/selection.h"
#include "render/units.h"
#include "report/report.h"
#include "report/slow.h"
#include "support/arena.h"
#include "support/field.h"
#include "support/text.h"

struct measurement {
    const struct options *options;
    const char *method;
    measure_printer *print;
    struct daemon daemon;
    struct view view;
    json_t *reports;
    json_t *remarks; /* holds the `notes` on what the reports leave out */
    bool failed;     /* for some process */
    bool broken;     /* the connection is of no more use */
};

static json_t *volatile left_to_exit;

/* Says why a call about `process` failed, if it did. Returns whether it succeeded. */
static bool check(struct measurement *measurement, const json_t *process, int error)
{
    const char *message = measurement->daemon.connection.message;

    if (!error)
        return true;
    measurement->failed = true;
    measurement->broken = error != -EREMOTEIO;
    if (measurement->options->pid || measurement->broken) {
        text_say("%s", message);
    } else {
        text_say("%s (pid %lld): %s", field_text(process, "comm"), field_integer(process, "pid"),
                 message);
        report_note(measurement->remarks, "%s (pid %lld) is missing from the report",
                    field_text(process, "comm"), field_integer(process, "pid"));
    }
    return false;
}

static int fetch(struct measurement *measurement, const char *key, const json_t *owner,
                 json_t **report)
{
    if (strcmp(measurement->method, "Windows") == 0)
        return fetch_windows(&measurement->daemon, measurement->options, key,
                             field_integer(owner, key), &measurement->view, report);
    if (strcmp(measurement->method, "Slow") == 0)
        return fetch_slow(&measurement->daemon, measurement->options, key,
                          field_integer(owner, key), report);
    return daemon_report(&measurement->daemon, measurement->method, key, field_integer(owner, key),
                         report);
}

static int open_span(struct measurement *measurement, const struct options *options,
                     const json_t *process, json_t **opened)
{
    json_t *request = options_trace_request(options, (pid_t)field_integer(process, "pid"));

    if (strcmp(measurement->method, "Threads") == 0)
        json_object_set_new(json_object_get(request, "options"), "any_program", json_true());
    return connection_call(&measurement->daemon.connection, "Measure", request, opened);
}

static int release(struct measurement *measurement, const json_t *opened)
{
    return connection_call(&measurement->daemon.connection, "Release",
                           json_pack("{s:I}", "span", field_integer(opened, "span")), NULL);
}

/* Returns the exit status. */
static int print_reports(struct measurement *measurement, bool check_view)
{
    json_t *report = json_array_get(measurement->reports, 0), *note;
    int status = measurement->failed ? STATUS_FAILED : STATUS_DONE;
    size_t i;

    if (!report || measurement->broken)
        return STATUS_FAILED;
    if (measurement->options->pid) {
        json_incref(report);
    } else {
        report = report_merge_matches(measurement->reports);
        if (field_present(report, "slow"))
            slow_merge(report, measurement->reports);
        json_object_set_new(report, "complete",
                            json_boolean(json_object_size(measurement->remarks) == 0));
        json_array_foreach(json_object_get(measurement->remarks, "notes"), i, note)
            report_note(report, "%s", json_string_value(note));
    }
    if (check_view && view_check(&measurement->view, report) < 0)
        status = STATUS_USAGE;
    else
        measurement->print(stdout, report, &measurement->view, measurement->options->format);
    fflush(stdout);
    json_decref(report);
    return status;
}

/* perfd alone knows whether two lists name the same events, so a short span puts the question. */
static int check_tracing_options(struct measurement *measurement, const json_t *report)
{
    struct options asked = *measurement->options;
    json_t *opened;
    int error;

    asked.given &= ~(OPTION(ENABLE_GHC_EVENTS) | OPTION(MAX_OVERHEAD));
    if (!(asked.given & (OPTIONS_TRACING | OPTION(OTHERS))))
        return 0;
    if (field_true(report, "ended")) {
        if (asked.given & OPTIONS_TRACING)
            text_say("process %lld has ended, so the options of its attach apply, not those given "
                     "here",
                     field_integer(report, "pid"));
        return 0;
    }
    error = open_span(measurement, &asked, report, &opened);
    if (!error) {
        error = release(measurement, opened);
        json_decref(opened);
    }
    return error;
}

static int collect_attached(struct measurement *measurement, const json_t *process)
{
    json_t *report = NULL;
    int error = fetch(measurement, "pid", process, &report);

    if (!error)
        error = check_tracing_options(measurement, report);
    if (!error)
        json_array_append(measurement->reports, report);
    json_decref(report);
    return error;
}

static int print_attached(struct measurement *measurement)
{
    static const enum option_id late[] = {OPTION_ENABLE_GHC_EVENTS, OPTION_MAX_OVERHEAD};

    for (size_t i = 0; i < sizeof(late) / sizeof(*late); i++)
        if (measurement->options->given >> late[i] & 1)
            text_say("%s cannot change the figures since the attach; give it to 'perfctl attach', "
                     "or add --duration",
                     option_specs[late[i]].name);
    return print_reports(measurement, true);
}

static void announce(const struct options *options, const json_t *spans)
{
    const json_t *process = json_object_get(json_array_get(spans, 0), "process");
    size_t count = json_array_size(spans);
    json_t *subject = count > 1 ? json_sprintf("%zu processes", count)
                                : json_sprintf("%s (pid %lld)", field_text(process, "comm"),
                                               field_integer(process, "pid"));

    if (!options->duration_ns)
        text_say("measuring %s until %s; Ctrl-C stops and reports", json_string_value(subject),
                 count > 1 ? "they end" : "it ends");
    else if (isatty(STDERR_FILENO))
        text_say("measuring %s for %s", json_string_value(subject),
                 units_time((double)options->duration_ns).text);
    json_decref(subject);
}

/* Returns a new array of the replies of Measure. */
static json_t *open_spans(struct measurement *measurement, const json_t *processes,
                          struct interval *interval)
{
    json_t *spans = json_array(), *process, *opened = NULL;
    size_t i;

    json_array_foreach(processes, i, process) {
        if (measurement->broken)
            break;
        interval_watch(interval, (pid_t)field_integer(process, "pid"));
        if (check(measurement, process,
                  open_span(measurement, measurement->options, process, &opened)))
            json_array_append_new(spans, opened);
        else
            interval_unwatch_last(interval);
    }
    return spans;
}

/* A metric need only exist in one of the processes. */
static bool view_fits(const struct view *view, const json_t *spans)
{
    json_t *all = json_object(), *opened;
    bool fits;
    size_t i;

    json_array_foreach(spans, i, opened) {
        json_t *process = json_object_get(opened, "process");

        if (i == 0 || strcmp(field_text(process, "runtime"), "native") != 0)
            field_copy(all, process, "runtime");
        json_array_extend(field_array(all, "events"), json_object_get(process, "events"));
        json_object_update(field_object(all, "unavailable"),
                           json_object_get(process, "unavailable"));
    }
    fits = view_check(view, all) == 0;
    json_decref(all);
    return fits;
}

static void collect_spans(struct measurement *measurement, const json_t *spans)
{
    json_t *opened, *report = NULL;
    size_t i;

    json_array_foreach(spans, i, opened)
        if (!measurement->broken && check(measurement, json_object_get(opened, "process"),
                                          fetch(measurement, "span", opened, &report)))
            json_array_append_new(measurement->reports, report);
}

static int measure_spans(struct measurement *measurement, const json_t *processes)
{
    struct interval interval;
    json_t *spans, *opened;
    bool misused;
    int status;
    size_t i;

    if (json_array_size(processes) > INTERVAL_MAX_PROCESSES) {
        text_say("%zu processes match, and at most %d can be measured at once; attach them, and "
                 "ask without --duration",
                 json_array_size(processes), INTERVAL_MAX_PROCESSES);
        return STATUS_FAILED;
    }
    interval_open(&interval);
    spans = open_spans(measurement, processes, &interval);
    misused = interval.count > 0 && !view_fits(&measurement->view, spans);
    if (interval.count > 0 && !misused && !measurement->broken) {
        announce(measurement->options, spans);
        interval_wait(&interval, measurement->options->duration_ns,
                      measurement->daemon.connection.fd);
        collect_spans(measurement, spans);
    }
    interval_close(&interval);
    status = misused ? STATUS_USAGE : print_reports(measurement, false);
    json_array_foreach(spans, i, opened)
        if (!measurement->broken &&
            !check(measurement, json_object_get(opened, "process"), release(measurement, opened)))
            status = STATUS_FAILED;
    json_decref(spans);
    return status;
}

static int measure_pid(struct measurement *measurement)
{
    json_t *processes = json_pack("[{s:i}]", "pid", measurement->options->pid);
    const json_t *process = json_array_get(processes, 0);
    bool timed = measurement->options->duration_ns;
    int status, error = timed ? 0 : collect_attached(measurement, process);

    /* A range lies in the past, which no new measurement reaches. */
    if (timed || (error && !(measurement->options->given & OPTIONS_RANGE) &&
                  connection_refused(&measurement->daemon.connection, "NotAttached")))
        status = measure_spans(measurement, processes);
    else
        status = check(measurement, process, error) ? print_attached(measurement) : STATUS_FAILED;
    json_decref(processes);
    return status;
}

static bool is_among(const json_t *process, const json_t *attached)
{
    const json_t *other;
    size_t i;

    json_array_foreach(attached, i, other)
        if (field_integer(other, "pid") == field_integer(process, "pid") &&
            !field_true(other, SELECTION_SUPERSEDED))
            return true;
    return false;
}

/* The figures of some workers, or of the one before a restart, must not pass for the whole. */
static void note_unattached(struct measurement *measurement, const json_t *attached)
{
    json_t *running =
        selection_running(&measurement->daemon, &measurement->options->selector, false);
    const json_t *process;
    size_t i;

    json_array_foreach(running, i, process)
        if (!is_among(process, attached))
            report_note(measurement->remarks, "%s (pid %lld) matches too, but is not attached",
                        field_text(process, "comm"), field_integer(process, "pid"));
    json_decref(running);
}

static int read_matches(struct measurement *measurement, const json_t *attached)
{
    const json_t *process;
    size_t i;

    json_array_foreach(attached, i, process)
        if (field_true(process, SELECTION_SUPERSEDED))
            report_note(measurement->remarks,
                        "an ended %s is missing from the report, as another process took pid %lld",
                        field_text(process, "comm"), field_integer(process, "pid"));
        else if (!measurement->broken)
            check(measurement, process, collect_attached(measurement, process));
    if (!measurement->broken)
        note_unattached(measurement, attached);
    return print_attached(measurement);
}

static int measure_matches(struct measurement *measurement)
{
    const struct options *options = measurement->options;
    json_t *attached = selection_attached(&measurement->daemon, &options->selector);
    json_t *running, *process;
    size_t i, readable = 0;
    int status;

    if (!attached)
        return STATUS_FAILED;
    running = json_array();
    json_array_foreach(attached, i, process) {
        readable += !field_true(process, SELECTION_SUPERSEDED);
        if (strcmp(field_text(process, "state"), "ended") != 0)
            json_array_append(running, process);
    }
    if (readable > 0 && !options->duration_ns) {
        status = read_matches(measurement, attached);
    } else {
        if (json_array_size(running) == 0) {
            json_decref(running);
            running = selection_running(&measurement->daemon, &options->selector, true);
        }
        status = running ? measure_spans(measurement, running) : STATUS_FAILED;
    }
    json_decref(running);
    json_decref(attached);
    return status;
}

int measure_and_print(const struct options *options, const char *method, measure_printer *print)
{
    struct measurement measurement = {
        .options = options, .method = method, .print = print, .view = options->view};
    int status;

    if (daemon_open(&measurement.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    arena_start();
    measurement.reports = json_array();
    measurement.remarks = json_object();
    status = options->pid ? measure_pid(&measurement) : measure_matches(&measurement);
    json_decref(measurement.remarks);
    /* perfctl is about to exit, so the time to free a large report is saved. */
    left_to_exit = measurement.reports;
    daemon_close(&measurement.daemon);
    return status;
}
