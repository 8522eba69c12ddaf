#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/sink.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "render/units.h"
#include "support/interval.h"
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

static void say_failure(struct trace *trace, int64_t pid)
{
    const struct connection *connection = &trace->daemon.connection;

    trace->failed = true;
    trace->broken = connection->failure != -EREMOTEIO;
    clear_progress(trace);
    if (trace->options->pid || trace->broken)
        text_say("%s", connection->message);
    else
        text_say("pid %lld: %s", (long long)pid, connection->message);
}

/* Returns the reply, or says why there is none. */
static void *call(struct trace *trace, int64_t pid, const char *method, json_t *parameters,
                  const struct shape *shape)
{
    void *reply = NULL;

    if (trace->broken)
        json_decref(parameters);
    else if (!(reply = connection_read(&trace->daemon.connection, method, parameters, shape)))
        say_failure(trace, pid);
    return reply;
}

static void *call_on(struct trace *trace, const struct recording *recording, const char *method,
                     const struct shape *shape)
{
    return call(trace, recording->pid, method,
                json_pack("{s:I}", "span", (json_int_t)recording->opened->span), shape);
}

static void open_span(struct trace *trace, pid_t pid)
{
    struct opened *opened =
        call(trace, pid, "Measure", options_trace_request(trace->options, pid), &opened_shape);

    if (!opened)
        return;
    trace->recordings[trace->count++] = (struct recording){.events = &trace->events,
                                                           .tag_glob = trace->options->view.tag,
                                                           .opened = opened,
                                                           .pid = pid,
                                                           .tracks.last_tid = &trace->last_tid};
}

/* Attaching is slow, so no queue starts before all processes are ready. */
static void start_recordings(struct trace *trace, const struct selection *processes)
{
    size_t started = 0;

    trace->recordings = memory_zeroed(processes->count, sizeof(*trace->recordings));
    for (size_t i = 0; i < processes->count; i++)
        open_span(trace, processes->items[i].pid);
    for (size_t i = 0; i < trace->count; i++) {
        struct recording *recording = &trace->recordings[i];
        struct record_reply *reply = call_on(trace, recording, "Record", &record_reply_shape);

        if (!reply) {
            recording_clear(recording);
            continue;
        }
        recording->now_ns = recording->start_ns = reply->start_ns;
        recording->about =
            json_pack("{s:I,s:s,s:I,s:I}", "pid", (json_int_t)recording->pid, "comm",
                      recording->opened->process.comm, "start_ns", (json_int_t)reply->start_ns,
                      "start_unix_ns", (json_int_t)reply->start_unix_ns);
        trace->recordings[started++] = *recording;
        reply_free(reply);
    }
    trace->count = started;
}

static void announce(const struct trace *trace)
{
    const struct recording *first = trace->recordings;
    char *subject = trace->count > 1 ? memory_format("%zu processes", trace->count)
                                     : memory_format("%s (pid %lld)", first->opened->process.comm,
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
        struct timeline_reply *reply =
            each->done || each->refused ? NULL
                                        : call_on(trace, each, "Timeline", &timeline_reply_shape);

        each->stopping = stopping;
        each->refused = !reply && !each->done;
        if (reply)
            *more |= recording_take(each, reply);
        active += reply && !each->done;
        reply_free(reply);
    }
    return active;
}

static void record(struct trace *trace)
{
    int64_t duration_ns = trace->options->duration_ns, now_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t deadline_ns = duration_ns ? now_ns + duration_ns : INT64_MAX;
    int64_t poll_ns = POLL_NS + POLL_PER_PROCESS_NS * (int64_t)trace->count;
    bool stopping = false, more;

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

static void fetch_report(struct trace *trace, struct recording *recording)
{
    json_t *request = json_pack("{s:I,s:s,s:b}", "span", (json_int_t)recording->opened->span, "by",
                                "tag", "histograms", false);

    recording->report =
        connection_read_report(&trace->daemon.connection, "Windows", request, &recording->region);
    if (!recording->report)
        say_failure(trace, recording->pid);
}

static void finish_events(struct trace *trace)
{
    json_t *processes = json_array(), *about;

    for (struct recording *each = trace->recordings; each < trace->recordings + trace->count;
         each++) {
        if (!each->refused && !trace->broken)
            fetch_report(trace, each);
        recording_finish(each);
        json_array_append(processes, each->about);
    }
    about = json_pack("{s:i,s:s,s:o,s:b}", "schema", 1, "clock", "CLOCK_MONOTONIC", "processes",
                      processes, "complete", !trace->failed);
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

/* Finishes or abandons the output. Returns the exit status. */
static int trace_processes(struct trace *trace, const struct selection *processes)
{
    if (processes && processes->count > INTERVAL_MAX_PROCESSES)
        text_say("%zu processes match, and at most %d can be recorded at once", processes->count,
                 INTERVAL_MAX_PROCESSES);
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
        reply_free(call_on(trace, &trace->recordings[i], "Release", &empty_shape));
    if (sink_explain(trace->options->output, output_finish(trace->events.output)) < 0)
        return STATUS_FAILED;
    summarise(trace);
    return trace->failed ? STATUS_FAILED : STATUS_DONE;
}

static int run(const struct options *options)
{
    struct trace trace = {.options = options, .last_tid = TRACKS_FIRST_TID};
    const char *extension = options->output ? strrchr(options->output, '.') : NULL;
    struct selection *processes;
    int status, error;

    if (!options->output) {
        text_say("trace needs -o FILE, such as -o trace.json.gz");
        return STATUS_USAGE;
    }
    error = output_open(strcmp(options->output, "-") == 0 ? "/dev/stdout" : options->output,
                        extension && strcmp(extension, ".gz") == 0, &trace.events.output);
    if (sink_explain(options->output, error) < 0)
        return STATUS_FAILED;
    if (daemon_open(&trace.daemon, options->socket, DAEMON_OR_PRIVATE) < 0) {
        output_abandon(trace.events.output);
        return STATUS_FAILED;
    }
    signal(SIGXFSZ, SIG_IGN);
    processes = options->pid ? selection_of_pid(options->pid)
                             : selection_to_measure(&trace.daemon, &options->selector);
    interval_open(&trace.interval);
    interval_end_on_hangup(&trace.interval);
    status = trace_processes(&trace, processes);
    interval_close(&trace.interval);
    for (size_t i = 0; i < trace.count; i++)
        recording_clear(&trace.recordings[i]);
    free(trace.recordings);
    free(processes);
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
