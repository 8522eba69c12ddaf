#include "query/history.h"

#include "query/range.h"
#include "render/units.h"
#include "report/report.h"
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
    struct status *status = daemon_read(daemon, "Status", NULL, &status_shape);
    const char *service = NULL;
    json_t *name;

    if (!status)
        return NULL;
    list_each(process, &status->processes)
        if (process->pid == pid && process->service)
            service = process->service;
    if (!service)
        text_say("the history is kept by service, and process %d is not attached as one; give "
                 "--unit or --comm",
                 pid);
    name = json_string(service);
    reply_free(status);
    return name;
}

/* Returns NULL after it has said why. */
static struct report *ask(struct daemon *daemon, struct region *region,
                          const struct options *options, bool slow)
{
    const struct selector *selector = &options->selector;
    json_t *name = options->pid ? service_of(daemon, options->pid)
                                : json_string(selector->unit ? selector->unit : selector->comm);
    struct report *report;
    json_t *request;

    if (!name) {
        if (!options->pid)
            text_say("the name is not UTF-8, so the history cannot be asked for it");
        return NULL;
    }
    request = json_pack("{s:o,s:b}", selector->comm ? "comm" : "unit", name, "slow", slow);
    range_add(options, request);
    report = connection_read_report(&daemon->connection, "History", request, region);
    if (!report)
        text_say("%s", daemon->connection.message);
    return report;
}

static struct moment start_of(const struct report *owner)
{
    return moment_text(number_or_zero(owner->span.start_unix_ns));
}

static struct moment end_of(const struct report *owner)
{
    return moment_text(number_or_zero(owner->span.start_unix_ns) +
                       number_or_zero(owner->span.duration_ns));
}

/* Here and not in perfd, whose time zone need not be the user's. */
static void add_notes(struct report *report, bool slow)
{
    const struct report_history *history = &report->history;

    report_note(
        report,
        "the history rounds a range out to whole hours, so the %s those of %s from %s to %s",
        slow ? "medians are" : "figures are", history->service ?: "", start_of(report).text,
        end_of(report).text);
    if (number_get(history->unrecorded_ns) > 0)
        report_note(report,
                    "nothing was recorded for %s of that time: perfd was down, could not write its "
                    "history, or had no process of the service to trace",
                    units_time(number_get(history->unrecorded_ns)).text);
    if (history->builds.count > 1)
        report_note(report, "they mix %s%zu builds; --build ID picks one",
                    history->more_builds ? "more than " : "", history->builds.count);
    list_each(build, &history->builds)
        report_note(report, "build %.*s ran from %s to %s", BUILD_ID_SHOWN,
                    build->build_id ?: "(no id)", start_of(build).text, end_of(build).text);
}

int history_print(const struct options *options, bool slow, measure_printer *print)
{
    struct view view = options->view;
    struct region region = {0};
    int status = STATUS_FAILED;
    struct daemon daemon;
    struct report *report;

    if (!check_options(options))
        return STATUS_USAGE;
    if (daemon_open(&daemon, options->socket, DAEMON_REQUIRED) < 0)
        return STATUS_FAILED;
    report = ask(&daemon, &region, options, slow);
    daemon_close(&daemon);
    /* The rows are by tag already. */
    view.by = ROWS_BY_THREAD;
    view.fold = false;
    if (report)
        status = view_check(&view, report) < 0 ? STATUS_USAGE : STATUS_DONE;
    if (status == STATUS_DONE) {
        add_notes(report, slow);
        print(stdout, report, &view, options->format);
    }
    region_free(&region);
    return status;
}
