#include "commands/history.h"

#include "commands/range.h"
#include "render/units.h"
#include "report/report.h"
#include "support/field.h"
#include "support/moment.h"
#include "support/text.h"

#define BUILD_ID_SHOWN 12

static bool check_options(const struct options *options)
{
    option_set tracing = options->given & OPTIONS_TRACING;

    if (tracing)
        text_say("%s cannot change the history; a rule says how its service is traced",
                 option_specs[__builtin_ctzll(tracing)].name);
    else if (options->view.others ||
             ((options->given & OPTION(BY)) && options->view.by != ROWS_BY_TAG))
        text_say("the history is kept by tag, and has no threads for %s",
                 options->view.others ? "--others" : "--by");
    else
        return true;
    return false;
}

/* A new string, or NULL after it has said why not. */
static json_t *service_of(struct daemon *daemon, pid_t pid)
{
    json_t *status = daemon_call(daemon, "Status", NULL), *process, *service = NULL;
    size_t i;

    json_array_foreach(json_object_get(status, "processes"), i, process)
        if (field_integer(process, "pid") == pid && field_present(process, "service"))
            service = json_object_get(process, "service");
    json_incref(service);
    if (status && !service)
        text_say("the history is kept by service, and process %d is not attached as one; give "
                 "--unit or --comm",
                 pid);
    json_decref(status);
    return service;
}

/* Returns NULL after it has said why. */
static json_t *ask(struct daemon *daemon, const struct options *options, bool slow)
{
    const struct selector *selector = &options->selector;
    json_t *name = options->pid ? service_of(daemon, options->pid)
                                : json_string(selector->unit ? selector->unit : selector->comm);
    json_t *request;

    if (!name) {
        if (!options->pid)
            text_say("the name is not UTF-8, so the history cannot be asked for it");
        return NULL;
    }
    request = json_pack("{s:o,s:b}", selector->comm ? "comm" : "unit", name, "slow", slow);
    range_add(options, request);
    daemon->connection.unwanted = reader_histograms;
    return daemon_call(daemon, "History", request);
}

static struct moment start_of(const json_t *owner)
{
    return moment_text(field_integer(json_object_get(owner, "span"), "start_unix_ns"));
}

static struct moment end_of(const json_t *owner)
{
    const json_t *span = json_object_get(owner, "span");

    return moment_text(field_integer(span, "start_unix_ns") + field_integer(span, "duration_ns"));
}

/* Here and not in perfd, whose time zone need not be the user's. */
static void add_notes(json_t *report, bool slow)
{
    const json_t *history = json_object_get(report, "history"), *build;
    const json_t *builds = json_object_get(history, "builds");
    size_t i;

    report_note(
        report,
        "the history rounds a range out to whole hours, so the %s those of %s from %s to %s",
        slow ? "medians are" : "figures are", field_text(history, "service"), start_of(report).text,
        end_of(report).text);
    if (field_integer(history, "unrecorded_ns"))
        report_note(
            report,
            "nothing was recorded for %s of that time, as when the service or perfd is down",
            units_time(field_number(history, "unrecorded_ns")).text);
    if (json_array_size(builds) > 1)
        report_note(report, "they mix %s%zu builds; --build ID picks one",
                    field_true(history, "more_builds") ? "more than " : "",
                    json_array_size(builds));
    json_array_foreach(builds, i, build)
        report_note(report, "build %.*s ran from %s to %s", BUILD_ID_SHOWN,
                    field_present(build, "build_id") ? field_text(build, "build_id") : "(no id)",
                    start_of(build).text, end_of(build).text);
}

int history_print(const struct options *options, bool slow, measure_printer *print)
{
    struct view view = options->view;
    int status = STATUS_DONE;
    struct daemon daemon;
    json_t *reply, *report;

    if (!check_options(options))
        return STATUS_USAGE;
    if (daemon_open(&daemon, options->socket, DAEMON_REQUIRED) < 0)
        return STATUS_FAILED;
    reply = ask(&daemon, options, slow);
    daemon_close(&daemon);
    if (!reply)
        return STATUS_FAILED;
    report = field_object(reply, "report");
    add_notes(report, slow);
    /* The rows are by tag already. */
    view.by = ROWS_BY_THREAD;
    view.fold = false;
    if (view_check(&view, report) < 0)
        status = STATUS_USAGE;
    else
        print(stdout, report, &view, options->format);
    json_decref(reply);
    return status;
}
