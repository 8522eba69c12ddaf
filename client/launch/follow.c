#include "launch/follow.h"

#include <errno.h>

#include "report/report.h"
#include "support/field.h"
#include "support/text.h"

/* Gaps that are described one by one. */
#define MAX_GAPS 8

void follow_init(struct follow *follow, struct daemon *daemon, json_t *request)
{
    *follow = (struct follow){
        .daemon = daemon, .request = request, .gaps = json_array(), .running = json_array()};
}

void follow_free(struct follow *follow)
{
    json_t *span;
    size_t i;

    json_array_foreach(follow->running, i, span) {
        int error = connection_call(&follow->daemon->connection, "Release",
                                    json_pack("{s:I}", "span", field_integer(span, "span")), NULL);

        if (error && error != -EREMOTEIO)
            break;
    }
    json_decref(follow->running);
    json_decref(follow->request);
    json_decref(follow->opened);
    json_decref(follow->gaps);
}

static int call_follow(struct follow *follow, pid_t pid)
{
    json_t *reply = NULL;
    int error;

    json_object_set_new(follow->request, "pid", json_integer(pid));
    error = connection_call(&follow->daemon->connection, "Follow", json_incref(follow->request),
                            pid == follow->command ? &reply : NULL);
    if (reply) {
        json_decref(follow->opened);
        follow->opened = reply;
    }
    return error;
}

int follow_first(struct follow *follow, pid_t command)
{
    int error;

    follow->command = command;
    error = call_follow(follow, command);
    if (error)
        text_say("%s", follow->daemon->connection.message);
    follow->daemon->connection.timeout_seconds = FOLLOW_TIMEOUT_SECONDS;
    return error;
}

static void add_gap(struct follow *follow, pid_t pid, const char *what, const char *why)
{
    if (json_array_size(follow->gaps) >= MAX_GAPS && !follow->given_up)
        follow->more_gaps++;
    else
        json_array_append_new(follow->gaps, json_sprintf("process %d %s: %s", pid, what, why));
}

void follow_process(struct follow *follow, pid_t pid)
{
    const struct connection *connection = &follow->daemon->connection;
    int error = follow->given_up ? 0 : call_follow(follow, pid);

    if (!error || connection_refused(connection, "NoSuchProcess"))
        return;
    follow->given_up = error != -EREMOTEIO;
    add_gap(follow, pid,
            follow->given_up ? "and all that started or loaded code after it were not fully traced"
                             : "was not fully traced",
            connection->message);
}

void follow_unheld(struct follow *follow, pid_t pid)
{
    if (!follow->given_up)
        add_gap(follow, pid, "may have lost its first markers",
                "it started with SIGCHLD blocked, so it could not be held while it loaded its "
                "libraries");
}

/* One process's windows and threads in one report. */
static int fetch(struct follow *follow, json_int_t span, json_t **report)
{
    json_t *windows = NULL, *threads = NULL;
    int error = daemon_report(follow->daemon, "Windows", "span", span, &windows);

    if (!error)
        error = daemon_report(follow->daemon, "Threads", "span", span, &threads);
    if (!error) {
        report_add_threads(windows, threads);
        *report = json_incref(windows);
    }
    json_decref(threads);
    json_decref(windows);
    return error;
}

/* Appends the report of every process that has markers or a known runtime. */
static int fetch_all(struct follow *follow, json_t *reports)
{
    json_t *reply = NULL, *report = NULL, *span;
    int error = connection_call(&follow->daemon->connection, "Spans", NULL, &reply);
    size_t i;

    json_array_foreach(json_object_get(reply, "spans"), i, span) {
        int result = fetch(follow, field_integer(span, "span"), &report);

        if (result == -EREMOTEIO) {
            add_gap(follow, (pid_t)field_integer(span, "pid"), "is missing from the report",
                    follow->daemon->connection.message);
        } else if (result) {
            error = result;
            break;
        } else {
            if (!field_true(report, "ended"))
                json_array_append(follow->running, span);
            json_array_append_new(reports, report);
        }
    }
    json_decref(reply);
    return error;
}

static json_t *merge(struct follow *follow, json_t *reports)
{
    json_t *head = json_object_get(follow->opened, "process"), *report;
    size_t i;

    /* With nothing else to show, the command's own span still has its time. perfd does not
     * meter the threads of such a process. */
    if (json_array_size(reports) == 0 &&
        daemon_report(follow->daemon, "Windows", "span", field_integer(follow->opened, "span"),
                      &report) == 0)
        json_array_append_new(reports, report);
    json_array_foreach(reports, i, report)
        if (field_integer(report, "pid") == follow->command)
            head = report;
    return report_merge(head, reports);
}

/* The pauses of --max-overhead were asked for, and are no such thing. */
static bool has_blind_spot(const json_t *reports)
{
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report)
        if (field_number(report, "coverage") < 1 && !field_true(report, "biased"))
            return true;
    return false;
}

json_t *follow_report(struct follow *follow, bool say_gaps)
{
    json_t *reports = json_array(), *merged = NULL, *gap;
    int error;
    size_t i;

    if (!follow->given_up)
        follow->daemon->connection.timeout_seconds = CONNECTION_TIMEOUT_SECONDS;
    error = fetch_all(follow, reports);
    if (!error)
        merged = merge(follow, reports);
    if (follow->more_gaps)
        json_array_append_new(follow->gaps,
                              json_sprintf("tracing fell short %zu more time%s", follow->more_gaps,
                                           text_plural((long long)follow->more_gaps)));
    json_array_foreach(follow->gaps, i, gap) {
        if (merged)
            report_note(merged, "%s", json_string_value(gap));
        if (!merged || say_gaps)
            text_say("%s", json_string_value(gap));
    }
    if (error)
        text_say("there is no report: %s", follow->daemon->connection.message);
    else
        json_object_set_new(
            merged, "complete",
            json_boolean(json_array_size(follow->gaps) == 0 && !has_blind_spot(reports)));
    json_decref(reports);
    return merged;
}
