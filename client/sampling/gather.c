#include "sampling/gather.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include <perfd/detail.h>

#include "lib/clock.h"
#include "lib/ghc_versions.h"
#include "render/units.h"
#include "report/notes.h"
#include "sampling/allocation.h"
#include "support/interval.h"
#include "support/text.h"

#define POLL_NS 100000000

struct subject {
    struct opened *opened;
    struct collector *collector;
    bool done;
    bool ended, haskell; /* these three as of the last reply of Samples */
    struct sampling_totals totals;
    struct allocating_process allocation;
};

struct gathering {
    const struct options *options;
    struct collected *result;
    struct daemon daemon;
    struct interval interval;
    struct subject subjects[INTERVAL_MAX_PROCESSES];
    size_t count;
    bool broken; /* the connection */
};

static void *call(struct gathering *gathering, const char *method, json_t *parameters,
                  const struct shape *shape)
{
    void *reply;

    if (gathering->broken) {
        json_decref(parameters);
        return NULL;
    }
    reply = daemon_read(&gathering->daemon, method, parameters, shape);
    if (!reply) {
        gathering->result->failed = true;
        gathering->broken = gathering->daemon.connection.failure != -EREMOTEIO;
    }
    return reply;
}

static bool filters_windows(const struct options *options)
{
    return options->given & (OPTION(WINDOW) | OPTION(SLOWER_THAN));
}

/* A sample finds its own Haskell thread. Only waits, and the windows that it works for, take
 * probes. */
static json_t *unneeded_probes(const struct options *options)
{
    unsigned needed = options->given & OPTION(WALL) ? DETAIL_ALL
                      : filters_windows(options)    ? DETAIL_FORKS
                                                    : 0;
    json_t *names = json_array();

    for (unsigned i = 0; i < DETAIL_CLASSES; i++) {
        if (!(needed >> i & 1))
            json_array_append_new(names, json_string(detail_name(i)));
    }
    if (!needed)
        json_array_append_new(names, json_string("markers"));
    return names;
}

static void release(struct gathering *gathering, struct opened *opened)
{
    reply_free(call(gathering, "Release", json_pack("{s:I}", "span", (json_int_t)opened->span),
                    &empty_shape));
    reply_free(opened);
}

static void note_untested(struct collected *collected, const struct process *process)
{
    const char *version = process_is_haskell(process) ? process->runtime_version : NULL;
    const char *doubt = version ? ghc_version_doubt(version) : NULL;

    if (doubt)
        notes_add(&collected->region, &collected->info.notes, "GHC %s %s", version, doubt);
}

static void add_subject(struct gathering *gathering, pid_t pid)
{
    struct collected *collected = gathering->result;
    json_t *request = options_trace_request(gathering->options, pid);
    struct opened *opened;

    json_object_set_new(json_object_get(request, "options"), "any_program", json_true());
    json_object_set_new(request, "without", unneeded_probes(gathering->options));
    interval_watch(&gathering->interval, pid);
    opened = call(gathering, "Measure", request, &opened_shape);
    if (opened && (gathering->options->given & OPTION(ALLOC)) &&
        !process_is_haskell(&opened->process)) {
        text_say("--alloc samples the heap of GHC's runtime, and process %d (%s) is not a Haskell "
                 "program. --event page-faults shows which code touches new memory",
                 pid, opened->process.comm);
        release(gathering, opened);
        opened = NULL;
    }
    if (!opened) {
        interval_unwatch_last(&gathering->interval);
        notes_add(&collected->region, &collected->info.notes,
                  "process %d is missing from the profile", pid);
        return;
    }
    gathering->subjects[gathering->count++].opened = opened;
    if (filters_windows(gathering->options))
        list_each(note, &opened->process.notes)
            notes_add(&collected->region, &collected->info.notes, "%s", note->text);
    else
        note_untested(collected, &opened->process);
}

static void add_subjects(struct gathering *gathering)
{
    const struct options *options = gathering->options;
    struct selection *processes = options->pid
                                      ? selection_of_pid(options->pid)
                                      : selection_any(&gathering->daemon, &options->selector);

    if (processes && processes->count > INTERVAL_MAX_PROCESSES)
        text_say("%zu processes match, and at most %d can be profiled at once", processes->count,
                 INTERVAL_MAX_PROCESSES);
    else
        for (size_t i = 0; processes && i < processes->count; i++)
            add_subject(gathering, processes->items[i].pid);
    free(processes);
}

static void describe(struct gathering *gathering, const struct profile_reply *started)
{
    const struct process *process = &gathering->subjects[0].opened->process;
    struct region *region = &gathering->result->region;
    const struct options *options = gathering->options;
    struct profile_info *info = &gathering->result->info;

    info->subject = gathering->count > 1 ? region_format(region, "%zu processes", gathering->count)
                                         : region_format(region, "%s (pid %lld)", process->comm,
                                                         (long long)process->pid);
    info->unit = strcmp(started->unit, "ns") == 0      ? PROFILE_NANOSECONDS
                 : strcmp(started->unit, "bytes") == 0 ? PROFILE_BYTES
                                                       : PROFILE_COUNT;
    info->measure = options->given & OPTION(WALL) ? "wall"
                    : options->given & (OPTION(EVENT) | OPTION(ALLOC))
                        ? region_format(region, "%s", started->event)
                        : "cpu";
    info->interval_ns = started->interval_ns;
    info->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
}

static bool start(struct gathering *gathering)
{
    const struct options *options = gathering->options;
    json_t *spans = json_array();
    struct profile_reply *started;
    bool any = false;

    for (size_t i = 0; i < gathering->count; i++)
        json_array_append_new(spans, json_integer(gathering->subjects[i].opened->span));
    started =
        call(gathering, "Profile",
             json_pack("{s:o,s:o*,s:s*,s:b,s:o*}", "spans", spans, "interval_ns",
                       options->interval_ns ? json_integer(options->interval_ns) : NULL, "event",
                       options->values[OPTION_EVENT], "wall", !!(options->given & OPTION(WALL)),
                       "alloc", options->given & OPTION(ALLOC) ? json_true() : NULL),
             &profile_reply_shape);
    if (!started)
        return false;
    describe(gathering, started);
    reply_free(started);
    for (size_t i = 0; i < gathering->count; i++) {
        struct subject *subject = &gathering->subjects[i];
        const struct process *process = &subject->opened->process;

        subject->collector =
            collector_new(gathering->result, (pid_t)process->pid, process_is_haskell(process));
        subject->done = !subject->collector;
        gathering->result->failed |= subject->done;
        any |= !subject->done;
    }
    return any;
}

static struct samples_reply *fetch(struct gathering *gathering, struct subject *subject, bool stop)
{
    struct samples_reply *reply =
        subject->done
            ? NULL
            : call(gathering, "Samples",
                   json_pack("{s:I,s:b}", "span", (json_int_t)subject->opened->span, "stop", stop),
                   &samples_reply_shape);

    subject->done = !reply || stop;
    return reply;
}

static void take(struct subject *subject, struct samples_reply *reply)
{
    if (!reply)
        return;
    collector_take(subject->collector, reply);
    subject->totals = reply->totals;
    subject->allocation.pid = (pid_t)subject->opened->process.pid;
    subject->allocation.counts = reply->allocation;
    list_each(sample, &reply->samples)
        subject->allocation.sampled_bytes += sample->weight;
    subject->ended = reply->ended;
    subject->haskell = strcmp(reply->runtime, "ghc") == 0;
    reply_free(reply);
}

/* Returns whether some process is still sampled. */
static bool poll_subjects(struct gathering *gathering)
{
    bool any = false;

    for (size_t i = 0; i < gathering->count; i++) {
        struct subject *subject = &gathering->subjects[i];

        take(subject, fetch(gathering, subject, subject->ended));
        any |= !subject->done;
    }
    return any;
}

/* All are stopped first, since naming frames can take a while. */
static void stop_subjects(struct gathering *gathering)
{
    struct samples_reply *replies[INTERVAL_MAX_PROCESSES] = {0};

    for (size_t i = 0; i < gathering->count; i++)
        replies[i] = fetch(gathering, &gathering->subjects[i], true);
    for (size_t i = 0; i < gathering->count; i++)
        take(&gathering->subjects[i], replies[i]);
}

static void show_progress(const struct gathering *gathering, int64_t passed_ns)
{
    int64_t duration_ns = gathering->options->duration_ns;

    fprintf(stderr, "\r%.1f s%s%s, %s samples\x1b[K", (double)passed_ns / NS_PER_S,
            duration_ns ? " of " : "", duration_ns ? units_time((double)duration_ns).text : "",
            units_exact((long long)gathering->result->counts.kept).text);
}

static void run_sampling(struct gathering *gathering)
{
    int64_t duration_ns = gathering->options->duration_ns, passed_ns = 0;
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    bool terminal = isatty(STDERR_FILENO);

    /* Threads that wait already are read now, before any more of them go on. */
    if (gathering->options->given & OPTION(WALL)) {
        poll_subjects(gathering);
        passed_ns = clock_read_ns(CLOCK_MONOTONIC) - start_ns;
    }
    if (!duration_ns || terminal)
        text_say("profiling %s%s; Ctrl-C stops and reports", gathering->result->info.subject,
                 duration_ns            ? ""
                 : gathering->count > 1 ? " until they end"
                                        : " until it ends");
    do {
        int64_t left_ns = duration_ns ? MAX(duration_ns - passed_ns, 1) : INT64_MAX;

        interval_wait(&gathering->interval, left_ns < POLL_NS ? left_ns : POLL_NS,
                      gathering->daemon.connection.fd);
        if (left_ns <= POLL_NS || interval_interrupted(&gathering->interval, 0) ||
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

static void note_missing(struct collected *collected, int64_t missing_ns, int64_t time_ns,
                         const char *what)
{
    if (missing_ns > 0 && time_ns > 0)
        notes_add(&collected->region, &collected->info.notes,
                  "for %s of the time, to keep the probes' cost under the limit, %s. "
                  "--max-overhead off cures that, unless a rule or an attach has named a limit",
                  units_share(MIN((double)missing_ns / (double)time_ns, 1)).text, what);
}

static void note_missing_probes(struct collected *collected, const struct sampling_totals *sum)
{
    if (collected->options->given & OPTION(WALL)) {
        note_missing(collected, sum->without_slices_ns, sum->time_ns,
                     "the waits of Haskell threads were not seen, except in foreign calls. Their "
                     "CPU time is complete");
        note_missing(collected, sum->without_wakeups_ns - sum->without_slices_ns, sum->time_ns,
                     "wake-ups were not seen, so a Haskell thread counts as blocked until it ran "
                     "again, and a wait for a timer or I/O may show as one on an MVar or in STM");
    }
    if (filters_windows(collected->options))
        note_missing(collected, sum->without_forks_ns, sum->time_ns,
                     "forks were not seen, so a window lacks the samples of the Haskell threads "
                     "that it forked then");
}

static void add_up(struct gathering *gathering)
{
    struct collected *collected = gathering->result;
    struct profile_info *info = &gathering->result->info;
    struct sampling_totals sum = {0};
    int64_t seen_ns = 0; /* in which the waits of Haskell threads could be seen */

    for (size_t i = 0; i < gathering->count; i++) {
        const struct subject *subject = &gathering->subjects[i];
        const struct sampling_totals *totals = &subject->totals;

        if (subject->collector)
            collector_free(subject->collector);
        sum.time_ns += totals->time_ns;
        sum.covered_ns += totals->covered_ns;
        info->lost += totals->lost;
        sum.lost_blocks += totals->lost_blocks;
        sum.lost_markers += totals->lost_markers;
        sum.pauses += totals->pauses;
        sum.without_wakeups_ns += totals->without_wakeups_ns;
        sum.without_slices_ns += totals->without_slices_ns;
        sum.without_forks_ns += totals->without_forks_ns;
        sum.unsampled_cpus = totals->unsampled_cpus ?: sum.unsampled_cpus;
        if ((gathering->options->given & OPTION(WALL)) && subject->haskell)
            seen_ns += totals->covered_ns - totals->without_slices_ns;
        if (totals->time_ns > info->duration_ns)
            info->duration_ns = totals->time_ns;
    }
    info->coverage = sum.time_ns ? (double)sum.covered_ns / (double)sum.time_ns : 1;
    info->filtered = collected->counts.filtered;
    info->only_rts_filtered = !(gathering->options->given & FILTER_OPTIONS);
    if (sum.unsampled_cpus)
        notes_add(&collected->region, &info->notes,
                  "%s of the CPUs cannot sample on %s, so what ran there is missing",
                  units_exact(sum.unsampled_cpus).text, info->measure);
    if (sum.pauses)
        notes_add(
            &collected->region, &info->notes,
            "to keep their cost under the limit, the probes were live only in bursts. The samples "
            "are those of the bursts, in which the probes slow the program; --max-overhead off "
            "samples all the time, unless a rule or an attach has named a limit");
    note_missing_probes(collected, &sum);
    if (seen_ns - collected->earlier_ns > MAX(seen_ns / 50, info->interval_ns))
        notes_add(
            &collected->region, &info->notes,
            "for %s of the time, Haskell threads that had been blocked since before the "
            "profile are missing, except in foreign calls",
            units_share((double)(seen_ns - collected->earlier_ns) / (double)sum.time_ns).text);
    if (sum.lost_blocks)
        notes_add(&collected->region, &info->notes,
                  "%s records of Haskell threads that blocked or went on were lost, so blocked "
                  "time is too low",
                  units_exact(sum.lost_blocks).text);
    if (sum.lost_markers && filters_windows(gathering->options))
        notes_add(&collected->region, &info->notes,
                  "%s markers were lost, so some samples lack a window or have one too many",
                  units_exact(sum.lost_markers).text);
    if (gathering->broken)
        notes_add(&collected->region, &info->notes, "perfd went away, so the profile ends early");
}

static void settle_allocation(const struct gathering *gathering)
{
    struct allocating_process processes[INTERVAL_MAX_PROCESSES];

    for (size_t i = 0; i < gathering->count; i++)
        processes[i] = gathering->subjects[i].allocation;
    allocation_settle(gathering->result, processes, gathering->count);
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

bool gather_profile(struct collected *collected)
{
    struct gathering gathering = {.options = collected->options, .result = collected};
    bool started;

    if (daemon_open(&gathering.daemon, collected->options->socket, DAEMON_OR_PRIVATE) < 0)
        return false;
    allow_many_files();
    interval_open(&gathering.interval);
    add_subjects(&gathering);
    started = gathering.count && start(&gathering);
    if (started) {
        run_sampling(&gathering);
        add_up(&gathering);
        if (collected->options->given & OPTION(ALLOC))
            settle_allocation(&gathering);
    }
    for (size_t i = 0; i < gathering.count; i++)
        release(&gathering, gathering.subjects[i].opened);
    interval_close(&gathering.interval);
    daemon_close(&gathering.daemon);
    return started;
}
