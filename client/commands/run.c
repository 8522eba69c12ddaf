#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "launch/follow.h"
#include "launch/tracer.h"
#include "render/parts.h"
#include "report/report.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/output.h"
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
        view_check(&run->options->view, json_object_get(run->follow.opened, "process")) < 0;
    return run->misused ? -EINVAL : 0;
}

static void held(void *context, pid_t pid)
{
    follow_process(&((struct run *)context)->follow, pid);
}

static void unholdable(void *context, pid_t pid)
{
    follow_unheld(&((struct run *)context)->follow, pid);
}

static bool has_haskell(const json_t *report)
{
    const json_t *process;
    size_t i;

    json_array_foreach(json_object_get(report, "processes"), i, process)
        if (strcmp(field_text(process, "runtime"), "ghc") == 0)
            return true;
    return false;
}

static void say_notes(const json_t *report)
{
    const json_t *note;
    size_t i;

    json_array_foreach(json_object_get(report, "notes"), i, note)
        if (json_is_string(note))
            text_say("%s", json_string_value(note));
}

static void print_report(FILE *out, json_t *report, const struct options *options)
{
    bool no_windows = json_array_size(json_object_get(report, "windows")) == 0;
    bool no_markers = report_is_silent(report);

    if (options->format != RENDER_JSON && no_windows && has_haskell(report)) {
        text_say("%s; these are the totals per thread",
                 no_markers ? "no markers were seen" : "no window closed");
        render_threads(out, report, &options->view, options->format);
        if (options->format == RENDER_TABLE)
            remarks_print_tags(out, report);
        remarks_print_anomalies(options->format == RENDER_TABLE ? out : stderr, report);
    } else if (options->format == RENDER_TABLE && no_markers && !options->output) {
        text_say("no markers were seen in %s or its descendants", options->operands[0]);
        say_notes(report);
    } else {
        view_threads(&(struct view){0}, report);
        render_windows(out, report, &options->view, options->format);
    }
}

static int write_report(json_t *report, const struct options *options)
{
    char *text = NULL;
    size_t size = 0;
    FILE *buffer;
    int error;

    if (!options->output) {
        /* Sets the report off from the command's last output, or from an echoed ^C. */
        if (isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
            fputc('\n', stderr);
        print_report(stdout, report, options);
        fflush(stdout);
        return 0;
    }
    buffer = memory_checked(open_memstream(&text, &size));
    print_report(buffer, report, options);
    error = fclose(buffer) == 0 ? output_write(options->output, text, size) : -ENOMEM;
    if (error)
        text_say("cannot write %s: %s", options->output, strerror(-error));
    free(text);
    return error;
}

/* Closing the connection ends the tracing. */
static void finish(struct run *run, bool with_report)
{
    const struct options *options = run->options;
    json_t *report = NULL;

    if (run->finished)
        return;
    run->finished = true;
    if (with_report)
        report = follow_report(&run->follow, options->output || options->format == RENDER_JSON);
    run->reported = report && write_report(report, options) == 0;
    json_decref(report);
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
    const struct tracer_hooks hooks = {prepare, held, unholdable, expired, options->duration_ns,
                                       &run};
    int error = options->output ? output_check(options->output) : 0;
    struct tracer_result result;

    if (error) {
        text_say("cannot write %s: %s", options->output, strerror(-error));
        return STATUS_FAILED;
    }
    if (daemon_open(&run.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    follow_init(&run.follow, &run.daemon, options_trace_request(options, 0));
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
    .operands = "COMMAND [ARGUMENT]...",
    .run = run_command,
};
