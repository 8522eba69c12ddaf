#include "sampling/gather.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "commands/interval.h"
#include "render/units.h"
#include "report/report.h"
#include "support/clock.h"
#include "support/field.h"
#include "support/text.h"

struct subject {
    json_t *opened; /* the reply of Measure */
    struct collector *collector;
    bool done;
    json_t *last; /* the last reply of Samples, without them */
};

struct gathering {
    const struct options *options;
    struct gathered *result;
    struct daemon daemon;
    struct interval interval;
    struct subject subjects[INTERVAL_MAX_PROCESSES];
    size_t count;
    bool broken; /* the connection */
};

static json_t *call(struct gathering *gathering, const char *method, json_t *parameters)
{
    struct connection *connection = &gathering->daemon.connection;
    json_t *reply = NULL;
    int error = gathering->broken ? 0 : connection_call(connection, method, parameters, &reply);

    if (gathering->broken)
        json_decref(parameters);
    if (error) {
        text_say("%s", connection->message);
        gathering->result->failed = true;
        gathering->broken = error != -EREMOTEIO;
    }
    return reply;
}

static json_t *span_of(const struct subject *subject)
{
    return json_object_get(subject->opened, "span");
}

static void add_subject(struct gathering *gathering, pid_t pid)
{
    struct harvest *harvest = &gathering->result->harvest;
    struct subject subject = {0};
    json_t *request = options_trace_request(gathering->options, pid);
    const json_t *process, *note;
    size_t i;

    json_object_set_new(json_object_get(request, "options"), "any_program", json_true());
    interval_watch(&gathering->interval, pid);
    subject.opened = call(gathering, "Measure", request);
    if (!subject.opened) {
        interval_unwatch_last(&gathering->interval);
        report_note(harvest->remarks, "process %d is missing from the profile", pid);
        return;
    }
    gathering->subjects[gathering->count++] = subject;
    process = json_object_get(subject.opened, "process");
    json_array_foreach(json_object_get(process, "notes"), i, note)
        if (gathering->options->given & (OPTION(WINDOW) | OPTION(SLOWER_THAN)))
            report_note(harvest->remarks, "%s", json_string_value(note));
}

static void add_subjects(struct gathering *gathering)
{
    const struct options *options = gathering->options;
    json_t *processes = options->pid ? json_pack("[{s:i}]", "pid", options->pid)
                                     : selection_any(&gathering->daemon, &options->selector);
    const json_t *process;
    size_t i;

    if (json_array_size(processes) > INTERVAL_MAX_PROCESSES) {
        text_say("%zu processes match, and at most %d can be profiled at once",
                 json_array_size(processes), INTERVAL_MAX_PROCESSES);
        json_array_clear(processes);
    }
    json_array_foreach(processes, i, process)
        add_subject(gathering, (pid_t)field_integer(process, "pid"));
    json_decref(processes);
}

static const char *keep_text(struct gathered *gathered, json_t *text)
{
    json_array_append_new(gathered->texts, text);
    return json_string_value(text);
}

static void describe(struct gathering *gathering, const json_t *started)
{
    const json_t *process = json_object_get(gathering->subjects[0].opened, "process");
    const struct options *options = gathering->options;
    struct profile_info *info = &gathering->result->info;

    info->subject =
        keep_text(gathering->result,
                  gathering->count > 1 ? json_sprintf("%zu processes", gathering->count)
                                       : json_sprintf("%s (pid %lld)", field_text(process, "comm"),
                                                      field_integer(process, "pid")));
    info->in_nanoseconds = strcmp(field_text(started, "unit"), "ns") == 0;
    info->measure = options->given & OPTION(WALL) ? "wall"
                    : options->given & OPTION(EVENT)
                        ? keep_text(gathering->result, json_string(field_text(started, "event")))
                        : "cpu";
    info->interval_ns = field_integer(started, "interval_ns");
    info->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
}

static bool start(struct gathering *gathering)
{
    const struct options *options = gathering->options;
    json_t *spans = json_array(), *started;

    for (size_t i = 0; i < gathering->count; i++)
        json_array_append(spans, span_of(&gathering->subjects[i]));
    started =
        call(gathering, "Profile",
             json_pack("{s:o,s:o*,s:s*,s:b}", "spans", spans, "interval_ns",
                       options->interval_ns ? json_integer(options->interval_ns) : NULL, "event",
                       options->values[OPTION_EVENT], "wall", !!(options->given & OPTION(WALL))));
    if (!started)
        return false;
    describe(gathering, started);
    json_decref(started);
    for (size_t i = 0; i < gathering->count; i++) {
        struct subject *subject = &gathering->subjects[i];
        const json_t *process = json_object_get(subject->opened, "process");

        subject->collector =
            collector_new(&gathering->result->harvest, (pid_t)field_integer(process, "pid"),
                          strcmp(field_text(process, "runtime"), "ghc") == 0);
        subject->done = !subject->collector;
        gathering->result->failed |= subject->done;
    }
    return true;
}

static json_t *fetch(struct gathering *gathering, struct subject *subject, bool stop)
{
    json_t *reply = subject->done
                        ? NULL
                        : call(gathering, "Samples",
                               json_pack("{s:O,s:b}", "span", span_of(subject), "stop", stop));

    subject->done = !reply || stop;
    return reply;
}

static void take(struct subject *subject, json_t *reply)
{
    if (!reply)
        return;
    collector_take(subject->collector, reply);
    json_object_del(reply, "samples");
    json_decref(subject->last);
    subject->last = reply;
}

/* Returns whether some process is still sampled. */
static bool poll_subjects(struct gathering *gathering)
{
    bool any = false;

    for (size_t i = 0; i < gathering->count; i++) {
        struct subject *subject = &gathering->subjects[i];

        take(subject, fetch(gathering, subject, field_true(subject->last, "ended")));
        any |= !subject->done;
    }
    return any;
}

/* All are stopped first, since naming frames can take a while. */
static void stop_subjects(struct gathering *gathering)
{
    json_t *replies[INTERVAL_MAX_PROCESSES];

    for (size_t i = 0; i < gathering->count; i++)
        replies[i] = fetch(gathering, &gathering->subjects[i], true);
    for (size_t i = 0; i < gathering->count; i++)
        take(&gathering->subjects[i], replies[i]);
}

static void show_progress(const struct gathering *gathering, int64_t passed_ns)
{
    int64_t duration_ns = gathering->options->duration_ns;

    fprintf(stderr, "\r%.1f s%s%s, %s samples\x1b[K", (double)passed_ns / NS_PER_SECOND,
            duration_ns ? " of " : "", duration_ns ? units_time((double)duration_ns).text : "",
            units_exact((long long)gathering->result->harvest.counts.kept).text);
}

static void run_sampling(struct gathering *gathering)
{
    int64_t duration_ns = gathering->options->duration_ns, passed_ns = 0;
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    bool terminal = isatty(STDERR_FILENO);

    if (!duration_ns || terminal)
        text_say("profiling %s%s; Ctrl-C stops and reports", gathering->result->info.subject,
                 duration_ns            ? ""
                 : gathering->count > 1 ? " until they end"
                                        : " until it ends");
    do {
        int64_t left_ns = duration_ns ? duration_ns - passed_ns : INT64_MAX;

        interval_wait(&gathering->interval, left_ns < GATHER_POLL_NS ? left_ns : GATHER_POLL_NS,
                      gathering->daemon.connection.fd);
        if (left_ns <= GATHER_POLL_NS || interval_interrupted(&gathering->interval, 0) ||
            !poll_subjects(gathering))
            break;
        passed_ns = clock_read_ns(CLOCK_MONOTONIC) - start_ns;
        if (terminal)
            show_progress(gathering, passed_ns);
    } while (!duration_ns || passed_ns < duration_ns);
    if (terminal)
        fputs("\r\x1b[K", stderr);
    stop_subjects(gathering);
}

static void add_up(struct gathering *gathering)
{
    struct harvest *harvest = &gathering->result->harvest;
    struct profile_info *info = &gathering->result->info;
    json_t *sum = json_object();
    bool misses_waits = false;

    for (size_t i = 0; i < gathering->count; i++) {
        static const char *const keys[] = {"time_ns", "covered_ns", "lost", "lost_blocks",
                                           "lost_markers"};
        const struct subject *subject = &gathering->subjects[i];

        if (subject->collector)
            collector_free(subject->collector);
        for (size_t j = 0; j < sizeof(keys) / sizeof(*keys); j++)
            field_add(sum, subject->last, keys[j]);
        misses_waits |= (gathering->options->given & OPTION(WALL)) && subject->last &&
                        strcmp(field_text(subject->last, "runtime"), "ghc") == 0;
        if (field_integer(subject->last, "time_ns") > info->duration_ns)
            info->duration_ns = field_integer(subject->last, "time_ns");
    }
    info->coverage = field_integer(sum, "time_ns")
                         ? field_number(sum, "covered_ns") / field_number(sum, "time_ns")
                         : 1;
    info->lost = harvest->lost + field_integer(sum, "lost");
    info->filtered = harvest->counts.filtered;
    if (misses_waits)
        report_note(harvest->remarks, "a Haskell thread's wait that has lasted since before the "
                                      "profile is not seen, except in a foreign call");
    if (field_integer(sum, "lost_blocks"))
        report_note(harvest->remarks,
                    "%s records of Haskell threads that blocked or went on were lost, so blocked "
                    "time is too low",
                    units_exact(field_integer(sum, "lost_blocks")).text);
    if (field_integer(sum, "lost_markers") &&
        (gathering->options->given & (OPTION(WINDOW) | OPTION(SLOWER_THAN))))
        report_note(harvest->remarks,
                    "%s markers were lost, so some samples lack a window or have one too many",
                    units_exact(field_integer(sum, "lost_markers")).text);
    if (gathering->broken)
        report_note(harvest->remarks, "perfd went away, so the profile ends early");
    json_decref(sum);
}

/* Every file of every process stays open. */
static void allow_many_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

bool gather_profile(const struct options *options, struct gathered *gathered)
{
    struct gathering gathering = {.options = options, .result = gathered};
    bool started;

    *gathered = (struct gathered){.harvest = {.options = options,
                                              .profile = profile_new(),
                                              .tags = json_object(),
                                              .remarks = json_object()},
                                  .texts = json_array()};
    if (daemon_open(&gathering.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return false;
    allow_many_files();
    interval_open(&gathering.interval);
    add_subjects(&gathering);
    started = gathering.count && start(&gathering);
    if (started) {
        run_sampling(&gathering);
        add_up(&gathering);
    }
    for (size_t i = 0; i < gathering.count; i++) {
        json_decref(call(&gathering, "Release",
                         json_pack("{s:O}", "span", span_of(&gathering.subjects[i]))));
        json_decref(gathering.subjects[i].opened);
        json_decref(gathering.subjects[i].last);
    }
    interval_close(&gathering.interval);
    daemon_close(&gathering.daemon);
    return started;
}

void gather_clear(struct gathered *gathered)
{
    profile_free(gathered->harvest.profile);
    json_decref(gathered->harvest.tags);
    json_decref(gathered->harvest.remarks);
    json_decref(gathered->texts);
}
