#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/command.h"
#include "commands/interval.h"
#include "render/units.h"
#include "support/clock.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"
#include "timeline/recording.h"

/* Between two rounds of asking, which is also how closely a loss is dated. */
#define POLL_NS 25000000
#define POLL_PER_PROCESS_NS 1000000
#define PROGRESS_NS 200000000

struct trace {
    const struct options *options;
    struct daemon daemon;
    struct interval interval;
    struct recording *recordings;
    size_t count;
    int64_t last_tid;
    bool failed;         /* for some process */
    bool broken;         /* the connection is of no more use */
    int64_t progress_ns; /* when the line of progress was drawn; 0 if there is none */
    struct events events;
};

static void clear_progress(struct trace *trace)
{
    if (trace->progress_ns)
        fprintf(stderr, "\r%*s\r", 72, "");
    trace->progress_ns = 0;
}

/* Returns the reply, or says why there is none. */
static json_t *call(struct trace *trace, int64_t pid, const char *method, json_t *parameters)
{
    struct connection *connection = &trace->daemon.connection;
    json_t *reply = NULL;
    int error;

    if (trace->broken) {
        json_decref(parameters);
        return NULL;
    }
    error = connection_call(connection, method, parameters, &reply);
    if (!error)
        return reply;
    trace->failed = true;
    trace->broken = error != -EREMOTEIO;
    clear_progress(trace);
    if (trace->options->pid || trace->broken)
        text_say("%s", connection->message);
    else
        text_say("pid %lld: %s", (long long)pid, connection->message);
    return NULL;
}

static json_t *call_on(struct trace *trace, const struct recording *recording, const char *method)
{
    return call(trace, recording->pid, method,
                json_pack("{s:I}", "span", (json_int_t)recording->span));
}

/* As for `windows`: the attached matches if there are any, else all that can be traced. */
static json_t *choose_processes(struct trace *trace)
{
    const struct options *options = trace->options;
    json_t *matches;

    if (options->pid)
        return json_pack("[{s:i}]", "pid", options->pid);
    matches = selection_attached(&trace->daemon, &options->selector);
    for (size_t i = json_array_size(matches); i-- > 0;)
        if (strcmp(field_text(json_array_get(matches, i), "state"), "ended") == 0)
            json_array_remove(matches, i);
    if (!matches || json_array_size(matches) > 0)
        return matches;
    json_decref(matches);
    return selection_running(&trace->daemon, &options->selector, true);
}

static void open_span(struct trace *trace, pid_t pid)
{
    json_t *opened = call(trace, pid, "Measure", options_trace_request(trace->options, pid));

    if (!opened)
        return;
    trace->recordings[trace->count++] = (struct recording){
        .events = &trace->events,
        .tag_glob = trace->options->view.tag,
        .about = json_pack("{s:i,s:s}", "pid", pid, "comm",
                           field_text(json_object_get(opened, "process"), "comm")),
        .pid = pid,
        .span = field_integer(opened, "span"),
        .tracks.last_tid = &trace->last_tid};
    json_decref(opened);
}

/* Attaching is slow, so no queue starts before all processes are ready. */
static void start_recordings(struct trace *trace, const json_t *processes)
{
    const json_t *process;
    size_t i, started = 0;

    trace->recordings = memory_zeroed(json_array_size(processes), sizeof(*trace->recordings));
    json_array_foreach(processes, i, process)
        open_span(trace, (pid_t)field_integer(process, "pid"));
    for (i = 0; i < trace->count; i++) {
        struct recording *recording = &trace->recordings[i];
        json_t *reply = call_on(trace, recording, "Record");

        if (!reply) {
            recording_clear(recording);
            continue;
        }
        recording->now_ns = recording->start_ns = field_integer(reply, "start_ns");
        json_object_update(recording->about, reply);
        trace->recordings[started++] = *recording;
        json_decref(reply);
    }
    trace->count = started;
}

static void announce(const struct trace *trace)
{
    const struct recording *first = trace->recordings;
    char *subject = trace->count > 1
                        ? memory_format("%zu processes", trace->count)
                        : memory_format("%s (pid %lld)", field_text(first->about, "comm"),
                                        (long long)first->pid);

    if (trace->options->duration_ns)
        text_say("recording %s for %s", subject,
                 units_time((double)trace->options->duration_ns).text);
    else
        text_say("recording %s until %s; Ctrl-C stops and saves", subject,
                 trace->count > 1 ? "they end" : "it ends");
    free(subject);
}

struct sums {
    long long windows, gc_pauses, gaps, duration_ns;
};

static struct sums add_up(const struct trace *trace)
{
    struct sums sums = {0};

    for (const struct recording *each = trace->recordings; each < trace->recordings + trace->count;
         each++) {
        sums.windows += each->windows;
        sums.gc_pauses += each->gc_pauses;
        sums.gaps += each->gaps;
        sums.duration_ns = MAX(sums.duration_ns, (each->end_ns ?: each->now_ns) - each->start_ns);
    }
    return sums;
}

static void show_progress(struct trace *trace, int64_t now_ns)
{
    struct sums sums;

    if (now_ns - trace->progress_ns < PROGRESS_NS || !isatty(STDERR_FILENO))
        return;
    sums = add_up(trace);
    fprintf(stderr, "\r%8.1fs %14s windows %10s of JSON ", (double)sums.duration_ns / 1e9,
            units_exact(sums.windows).text, units_bytes((double)trace->events.bytes).text);
    trace->progress_ns = now_ns;
}

/* Asks each process once. Returns how many go on, and sets `*more` if one has a backlog. */
static size_t take_round(struct trace *trace, bool stopping, bool *more)
{
    size_t active = 0;

    *more = false;
    for (struct recording *each = trace->recordings; each < trace->recordings + trace->count;
         each++) {
        json_t *reply = each->done || each->refused ? NULL : call_on(trace, each, "Timeline");

        each->stopping = stopping;
        each->refused = !reply && !each->done;
        if (reply)
            *more |= recording_take(each, reply);
        active += reply && !each->done;
        json_decref(reply);
    }
    return active;
}

static void record(struct trace *trace)
{
    int64_t duration_ns = trace->options->duration_ns, now_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t deadline_ns = duration_ns ? now_ns + duration_ns : INT64_MAX;
    int64_t poll_ns = POLL_NS + POLL_PER_PROCESS_NS * (int64_t)trace->count;
    bool stopping = false, more;

    trace->daemon.connection.unwanted = recording_unparsed;
    while (take_round(trace, stopping, &more) > 0 && !trace->events.error) {
        now_ns = clock_read_ns(CLOCK_MONOTONIC);
        show_progress(trace, now_ns);
        stopping =
            stopping ||
            interval_interrupted(&trace->interval, more ? 0 : MIN(poll_ns, deadline_ns - now_ns)) ||
            clock_read_ns(CLOCK_MONOTONIC) >= deadline_ns;
    }
    clear_progress(trace);
}

static void finish_events(struct trace *trace)
{
    json_t *about = json_pack("{s:i,s:s}", "schema", 1, "clock", "CLOCK_MONOTONIC");

    for (struct recording *each = trace->recordings; each < trace->recordings + trace->count;
         each++) {
        json_t *reply = each->refused
                            ? NULL
                            : call(trace, each->pid, "Windows",
                                   json_pack("{s:I,s:s,s:b}", "span", (json_int_t)each->span, "by",
                                             "tag", "histograms", false));

        recording_finish(each, json_object_get(reply, "report"));
        json_array_append(field_array(about, "processes"), each->about);
        json_decref(reply);
    }
    json_object_set_new(about, "complete", json_boolean(!trace->failed));
    events_end(&trace->events, about);
    json_decref(about);
}

static void summarise(const struct trace *trace)
{
    struct sums sums = add_up(trace);

    text_say("wrote %s: %s window%s, %s GC pause%s and %s gap%s in %s; open it in Perfetto",
             strcmp(trace->options->output, "-") == 0 ? "stdout" : trace->options->output,
             units_exact(sums.windows).text, text_plural(sums.windows),
             units_exact(sums.gc_pauses).text, text_plural(sums.gc_pauses),
             units_exact(sums.gaps).text, text_plural(sums.gaps),
             units_time((double)sums.duration_ns).text);
    for (const struct recording *each = trace->recordings; each < trace->recordings + trace->count;
         each++) {
        char lead[32] = "";

        if (trace->count > 1)
            snprintf(lead, sizeof(lead), "pid %lld: ", (long long)each->pid);
        if (!each->done)
            text_say("%sthe recording broke off, and the file has what came before", lead);
        recording_say_gaps(each, lead);
    }
}

static int fail_to_write(const struct options *options, int error)
{
    text_say("cannot write %s: %s", options->output, strerror(-error));
    return STATUS_FAILED;
}

/* Finishes or abandons the output. Returns the exit status. */
static int trace_processes(struct trace *trace, const json_t *processes)
{
    int error;

    if (json_array_size(processes) > INTERVAL_MAX_PROCESSES)
        text_say("%zu processes match, and at most %d can be recorded at once",
                 json_array_size(processes), INTERVAL_MAX_PROCESSES);
    else if (processes)
        start_recordings(trace, processes);
    if (trace->count == 0) {
        output_abandon(trace->events.output);
        return STATUS_FAILED;
    }
    announce(trace);
    events_begin(&trace->events);
    record(trace);
    finish_events(trace);
    for (size_t i = 0; i < trace->count; i++)
        json_decref(call_on(trace, &trace->recordings[i], "Release"));
    error = output_finish(trace->events.output);
    if (error)
        return fail_to_write(trace->options, error);
    summarise(trace);
    return trace->failed ? STATUS_FAILED : STATUS_DONE;
}

static int run(const struct options *options)
{
    struct trace trace = {.options = options, .last_tid = TRACKS_FIRST_TID};
    const char *extension = options->output ? strrchr(options->output, '.') : NULL;
    json_t *processes;
    int status, error;

    if (!options->output) {
        text_say("trace needs -o FILE, such as -o trace.json.gz");
        return STATUS_USAGE;
    }
    error = output_open(strcmp(options->output, "-") == 0 ? "/dev/stdout" : options->output,
                        extension && strcmp(extension, ".gz") == 0, &trace.events.output);
    if (error)
        return fail_to_write(options, error);
    if (daemon_open(&trace.daemon, options->socket, DAEMON_OR_PRIVATE) < 0) {
        output_abandon(trace.events.output);
        return STATUS_FAILED;
    }
    signal(SIGXFSZ, SIG_IGN);
    processes = choose_processes(&trace);
    interval_open(&trace.interval);
    interval_end_on_hangup(&trace.interval);
    status = trace_processes(&trace, processes);
    interval_close(&trace.interval);
    for (size_t i = 0; i < trace.count; i++)
        recording_clear(&trace.recordings[i]);
    free(trace.recordings);
    json_decref(processes);
    daemon_close(&trace.daemon);
    return status;
}

const struct command command_trace = {
    .name = "trace",
    .summary = "record a timeline of single windows for Perfetto",
    .description = "Writes each window with its metrics, and each GC pause, to the file that -o "
                   "names, in the Trace Event format; it is gzipped if the name ends in .gz. It "
                   "records until --duration, Ctrl-C or the process's end, and marks what it "
                   "missed. With no daemon running, a private one is started.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTIONS_TRACING | OPTION(TAG) | OPTION(OUTPUT),
    .help = {[OPTION_OUTPUT] = "write the timeline there, gzipped if the name ends in .gz"},
    .run = run,
};
