#include <errno.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/sink.h"
#include "launch/follow.h"
#include "launch/tracer.h"
#include "report/report.h"
#include "support/text.h"

struct run {
    const struct options *options;
    struct follow follow;
    struct daemon daemon;
    bool misused, finished, reported;
};

static int prepare(void *context, pid_t pid)
{
    struct run *run = context;
    int error = follow_first(&run->follow, pid);

    if (error)
        return error;
    run->misused =
        view_check(&run->options->view,
                   process_as_report(&run->follow.region, &run->follow.opened->process)) < 0;
    return run->misused ? -EINVAL : 0;
}

static void print_report(FILE *out, struct report *report, const struct options *options)
{
    bool no_markers = report_is_silent(report);

    if (options->format != RENDER_JSON && report_shows_threads(report)) {
        text_say("%s; these are the totals per thread",
                 no_markers ? "no markers were seen" : "no window closed");
        render_threads(out, report, &options->view, options->format);
    } else if (options->format == RENDER_TABLE && no_markers && !options->output) {
        text_say("no markers were seen in %s or its descendants", options->operands[0]);
        list_each(note, &report->notes)
            text_say("%s", note->text);
    } else {
        view_threads(&(struct view){0}, report);
        render_windows(out, report, &options->view, options->format);
    }
}

static int write_report(struct report *report, const struct options *options)
{
    struct sink sink;

    /* Sets the report off from the command's last output, or from an echoed ^C. */
    if (!options->output && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
        fputc('\n', stderr);
    sink_begin(&sink, options->output);
    print_report(sink.out, report, options);
    return sink_close(&sink);
}

/* Closing the connection ends the tracing. */
static void finish(struct run *run, bool with_report)
{
    const struct options *options = run->options;
    struct report *report = NULL;

    if (run->finished)
        return;
    run->finished = true;
    if (with_report)
        report = follow_report(&run->follow, options->output || options->format == RENDER_JSON);
    run->reported = report && write_report(report, options) == 0;
    follow_free(&run->follow);
    daemon_close(&run->daemon);
}

static void expired(void *context)
{
    finish(context, true);
}

static int run_command(const struct options *options)
{
    struct run run = {.options = options};
    const struct tracer_hooks hooks = {&run.follow, prepare, expired, options->duration_ns, &run};
    struct tracer_result result;
    int error;

    if (sink_check(options->output) < 0)
        return STATUS_FAILED;
    if (daemon_open(&run.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    run.follow =
        (struct follow){.daemon = &run.daemon, .request = options_trace_request(options, 0)};
    error = tracer_run(options->operands, &hooks, &result);
    finish(&run, !error && result.executed);
    if (error)
        return run.misused ? STATUS_USAGE : STATUS_FAILED;
    return result.status || run.reported || !result.executed ? result.status : STATUS_FAILED;
}

const struct command command_run = {
    .name = "run",
    .summary = "trace a command and its descendants, and report at its end",
    .description = "Runs a command, traces it and its descendants from their first instruction, "
                   "reports when it ends, and exits with its status. A Haskell program with no "
                   "windows gets the report of 'perfctl threads'. With no daemon running, a "
                   "private one is started.",
    .options = OPTIONS_TRACING | OPTION(DURATION) | OPTIONS_VIEW | OPTION(OUTPUT) | OPTIONS_FORMAT,
    .help = {[OPTION_MAX_OVERHEAD] =
                 "trace less if the probes would cost more than this (default: off)"},
    .operands = "COMMAND [ARGUMENT]...",
    .run = run_command,
};
