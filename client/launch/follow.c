#include "launch/follow.h"

#include <errno.h>

#include <perfd/version.h>

#include "render/units.h"
#include "report/merge.h"
#include "report/report.h"
#include "support/text.h"

/* Gaps that are described one by one. */
#define MAX_GAPS 8

/* The reply of Spans. */
struct followed_spans {
    struct LIST_OF(struct followed_span) spans;
    RECORD;
};

/* clang-format off */
#define TYPE struct followed_span
static const struct shape span_shape = SHAPE(REQUIRED(span, AS_INT64), REQUIRED(pid, AS_INT64));
#undef TYPE
#define TYPE struct followed_spans
static const struct shape spans_shape = SHAPE(REQUIRED(spans, AS_LIST, &span_shape));
/* clang-format on */

void follow_free(struct follow *follow)
{
    list_each(span, &follow->running) {
        int error = connection_call(&follow->daemon->connection, "Release",
                                    json_pack("{s:I}", "span", (json_int_t)span->span), NULL);

        if (error && error != -EREMOTEIO)
            break;
    }
    json_decref(follow->request);
    reply_free(follow->opened);
    region_free(&follow->region);
}

static int call_follow(struct follow *follow, pid_t pid)
{
    struct connection *connection = &follow->daemon->connection;
    struct opened *opened;

    json_object_set_new(follow->request, "pid", json_integer(pid));
    if (pid != follow->command)
        return connection_call(connection, "Follow", json_incref(follow->request), NULL);
    opened = connection_read(connection, "Follow", json_incref(follow->request), &opened_shape);
    if (opened) {
        reply_free(follow->opened);
        follow->opened = opened;
    }
    return connection->failure;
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
    if (follow->gaps.count >= MAX_GAPS && !follow->given_up)
        follow->more_gaps++;
    else
        notes_add(&follow->region, &follow->gaps, "process %d %s: %s", pid, what, why);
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

static struct report *fetch(struct follow *follow, const char *method, json_int_t span)
{
    return connection_read_report(&follow->daemon->connection, method,
                                  json_pack("{s:I}", "span", span), &follow->region);
}

/* Appends the windows and threads of every process that has markers or a known runtime. */
static int fetch_all(struct follow *follow, struct reports *reports)
{
    struct connection *connection = &follow->daemon->connection;
    struct followed_spans *reply = connection_read(connection, "Spans", NULL, &spans_shape);

    if (!reply)
        return connection->failure;
    region_adopt(&follow->region, reply, reply_free);
    list_each(span, &reply->spans) {
        struct report *report = fetch(follow, "Windows", span->span);
        struct report *threads = report ? fetch(follow, "Threads", span->span) : NULL;

        if (threads) {
            merge_add_threads(report, threads);
            if (!report->ended)
                list_add(&follow->region, &follow->running, span);
            list_add(&follow->region, reports, report);
        } else if (connection->failure == -EREMOTEIO) {
            add_gap(follow, (pid_t)span->pid, "is missing from the report", connection->message);
        } else {
            return connection->failure;
        }
    }
    return 0;
}

static struct report *merge(struct follow *follow, struct reports *reports)
{
    struct report *head = process_as_report(&follow->region, &follow->opened->process), *own;

    /* With nothing else to show, the command's own span still has its time. perfd does not
     * meter the threads of such a process. */
    if (reports->count == 0 && (own = fetch(follow, "Windows", follow->opened->span)))
        list_add(&follow->region, reports, own);
    list_each(report, reports)
        if (number_get(report->pid) == follow->command)
            head = report;
    return merge_reports(head, reports);
}

/* The pauses of --max-overhead were asked for, and are no such thing. */
static bool has_blind_spot(const struct reports *reports)
{
    return list_any(report, reports, number_get(report->coverage) < 1 && !report->biased);
}

/* Names the process that paid the largest share, unless a limit was asked for. */
static void note_overhead(struct follow *follow, const struct reports *reports,
                          struct report *merged, bool say)
{
    double percent = PERFD_DEFAULT_OVERHEAD_PERCENT;
    const struct report *dearest = NULL;
    const char *note, *share = "most";

    list_each(report, reports)
        if (100 * number_get(report->overhead) > percent) {
            percent = 100 * number_get(report->overhead);
            dearest = report;
        }
    if (!dearest || json_object_get(json_object_get(follow->request, "options"), "max_overhead"))
        return;
    if (percent <= 100 * UNITS_OVERHEAD_PRECISE_MAX)
        share = region_format(&follow->region, "an estimated %.0f%%", percent);
    note = region_format(&follow->region,
                         "the probes cost %s (pid %.0f) %s of its time, and its "
                         "figures include that; --max-overhead %d would limit that cost",
                         dearest->comm ?: "", number_get(dearest->pid), share,
                         PERFD_DEFAULT_OVERHEAD_PERCENT);
    report_note(merged, "%s", note);
    if (say)
        text_say("%s", note);
}

struct report *follow_report(struct follow *follow, bool say_gaps)
{
    struct reports reports = {0};
    struct report *merged;

    if (!follow->given_up)
        follow->daemon->connection.timeout_seconds = CONNECTION_TIMEOUT_SECONDS;
    merged = fetch_all(follow, &reports) == 0 ? merge(follow, &reports) : NULL;
    if (merged)
        note_overhead(follow, &reports, merged, say_gaps);
    if (follow->more_gaps)
        notes_add(&follow->region, &follow->gaps, "tracing fell short %zu more time%s",
                  follow->more_gaps, text_plural((long long)follow->more_gaps));
    list_each(gap, &follow->gaps) {
        if (merged)
            report_note(merged, "%s", gap->text);
        if (!merged || say_gaps)
            text_say("%s", gap->text);
    }
    if (merged)
        merged->complete = (struct flag){true, !follow->gaps.count && !has_blind_spot(&reports)};
    else
        text_say("there is no report: %s", follow->daemon->connection.message);
    return merged;
}
