#include "causal/study.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "causal/choice.h"
#include "causal/conduct.h"
#include "render/units.h"
#include "report/report.h"
#include "support/clock.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define MS 1000000LL
#define SURVEY_STEP_NS (100 * MS)
#define SURVEY_STEPS_MIN 3
#define SURVEY_PROGRESS_MIN 3
#define REFRESH_NS (2000 * MS)
#define POLL_NS (2 * MS)
/* Short experiments have closer baselines; long ones let queues settle. */
#define LENGTHS_PER_DURATION 160
#define LENGTH_NS_MIN (60 * MS)
#define LENGTH_NS_USUAL_MAX (2000 * MS)
#define LENGTH_NS_MAX (10000 * MS)
#define UNITS_PER_LENGTH 8        /* of progress, at least; and as many latencies */
#define GHC_TICK_NS (10 * MS)     /* its timer sets no pace; counted twice, for the settling */
#define PATIENCES_PER_DURATION 12 /* for a queue to settle */
#define TRIES_MIN 10
#define INDEBTED_SHARE_MAX 0.05

static int64_t now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* Adds the span to `parameters`, which may be NULL. Any failure ends the study. */
static json_t *call(struct conduct *conduct, const char *method, json_t *parameters)
{
    struct connection *connection = &conduct->daemon.connection;
    json_t *reply = NULL;

    if (conduct->broken) {
        json_decref(parameters);
        return NULL;
    }
    parameters = parameters ? parameters : json_object();
    field_copy(parameters, conduct->opened, "span");
    if (connection_call(connection, method, parameters, &reply) < 0) {
        text_say("%s", connection->message);
        conduct->study->failed = conduct->over = conduct->broken = true;
    }
    return reply;
}

static void show_progress(const struct conduct *conduct)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r%.1f s of %s, %zu experiments on %d candidates\x1b[K",
                (double)(now_ns() - conduct->start_ns) / NS_PER_SECOND,
                units_time((double)(conduct->end_ns - conduct->start_ns)).text,
                conduct->study->trial_count, conduct->study->candidates.count);
}

/* Returns whether the study goes on. */
static bool rest(struct conduct *conduct, int64_t sleep_ns)
{
    int64_t left_ns = conduct->end_ns - now_ns();

    if (!conduct->over && left_ns > 0)
        interval_wait(&conduct->interval, sleep_ns < left_ns ? sleep_ns : left_ns,
                      conduct->daemon.connection.fd);
    conduct->over |= now_ns() >= conduct->end_ns || interval_interrupted(&conduct->interval, 0);
    return !conduct->over;
}

static void refresh(struct conduct *conduct)
{
    json_t *reply = call(conduct, "Candidates", NULL);

    if (!reply)
        return;
    json_decref(conduct->seen);
    conduct->seen = reply;
    if (conduct->space)
        candidates_take_lines(&conduct->study->candidates, reply, conduct->space);
    else
        candidates_take_windows(&conduct->study->candidates, reply);
    if (field_true(reply, "realtime_marked"))
        candidates_refuse_all(
            &conduct->study->candidates,
            "a real-time thread passes markers, and such threads are never delayed");
    conduct->over |= field_true(reply, "ended");
    conduct->refreshed_ns = now_ns();
}

static void lengthen(struct conduct *conduct, double length_ns)
{
    conduct->length_ns = (int64_t)fmin(fmax((double)conduct->length_ns, length_ns), LENGTH_NS_MAX);
}

/* Watches, with no delays, until it knows the pace and has something to try. */
static void survey(struct conduct *conduct)
{
    int64_t duration_ns = conduct->end_ns - conduct->start_ns, first_ns = 0;
    json_int_t first = 0, units = 0;

    for (int steps = 1; rest(conduct, SURVEY_STEP_NS); steps++) {
        refresh(conduct);
        show_progress(conduct);
        if (!first) {
            first = field_integer(conduct_progress(conduct), "completions");
            first_ns = now_ns();
        }
        units = field_integer(conduct_progress(conduct), "completions") - first;
        if (steps >= SURVEY_STEPS_MIN && units >= SURVEY_PROGRESS_MIN &&
            (candidates_eligible(&conduct->study->candidates) || now_ns() - first_ns > REFRESH_NS))
            break;
    }
    conduct->length_ns = LENGTH_NS_MIN;
    lengthen(conduct, fmin((double)duration_ns / LENGTHS_PER_DURATION, LENGTH_NS_USUAL_MAX));
    if (units)
        lengthen(conduct, UNITS_PER_LENGTH * (double)(now_ns() - first_ns) / (double)units);
}

static json_t *describe(const struct conduct *conduct, const struct trial *trial)
{
    json_t *request = json_pack("{s:I,s:I}", "settling_ns", (json_int_t)conduct->length_ns / 3,
                                "length_ns", (json_int_t)conduct->length_ns);
    const struct candidate *candidate;

    if (trial->candidate == BASELINE)
        return request;
    candidate = &conduct->study->candidates.list[trial->candidate];
    json_object_set_new(request, "percent",
                        json_integer(lround(100 * level_speedup(trial->level))));
    if (candidate->addresses)
        json_object_set(request, "addresses", candidate->addresses);
    else
        json_object_set_new(request, "tag", json_integer(candidate->tag));
    return request;
}

/* Returns its outcome, or NULL if the study has ended first. */
static json_t *run_experiment(struct conduct *conduct, const struct trial *trial)
{
    int64_t sleep_ns = conduct->length_ns / 3 + conduct->length_ns + POLL_NS;

    json_decref(call(conduct, "Experiment", describe(conduct, trial)));
    for (int polls = 0; rest(conduct, sleep_ns); polls++) {
        json_t *outcome = call(conduct, "Outcome", NULL);

        if (strcmp(field_text(outcome, "state"), "running") != 0)
            return outcome;
        json_decref(outcome);
        sleep_ns = POLL_NS << (polls < 6 ? polls : 6);
    }
    return NULL;
}

/* Goes on with the same experiment while a queue fills or drains. */
static json_t *run_until_settled(struct conduct *conduct, const struct trial *trial)
{
    int64_t patience_ns = (conduct->end_ns - conduct->start_ns) / PATIENCES_PER_DURATION;
    int64_t give_up_ns = now_ns() + patience_ns;

    for (int tries = 1;; tries++) {
        json_t *outcome = run_experiment(conduct, trial);
        int tag = strcmp(field_text(outcome, "state"), "done") == 0
                      ? balance_check(&conduct->balance, outcome, trial->candidate == BASELINE)
                      : -1;

        conduct->study->delay_ns += field_integer(outcome, "delay_ns");
        if (tag < 0)
            return outcome;
        if (tries >= TRIES_MIN && now_ns() > give_up_ns) {
            conduct->balance.given_up[tag] = true;
            report_note(
                conduct->study->remarks,
                "under delays '%s' did not keep step with '%s'; if a long queue lies between "
                "them, some gains are too high",
                field_text(json_array_get(json_object_get(conduct->seen, "tags"), tag), "tag"),
                conduct->study->tag);
            return outcome;
        }
        json_decref(outcome);
    }
}

static void keep_trial(struct conduct *conduct, struct trial trial, const json_t *outcome)
{
    struct study *study = conduct->study;

    trial.virtual_ns = field_integer(outcome, "virtual_ns");
    trial.progress = field_integer(outcome, "progress");
    trial.chosen_ticks = field_integer(outcome, "chosen_ticks");
    trial.cost = study->latency
                     ? field_number(outcome, "latency_ns") / field_number(outcome, "latencies")
                     : (double)trial.virtual_ns / (double)trial.progress;
    if (trial.candidate == BASELINE) {
        conduct->outside_wakes +=
            field_number(outcome, "outside_wakes") -
            (conduct->haskell ? 2 * (double)trial.virtual_ns / GHC_TICK_NS : 0);
        conduct->progress += (double)trial.progress;
        lengthen(conduct, UNITS_PER_LENGTH * trial.cost);
    }
    study->trials = memory_resize(study->trials, study->trial_count + 1, sizeof(trial));
    study->trials[study->trial_count++] = trial;
}

static void take_outcome(struct conduct *conduct, struct trial trial, const json_t *outcome)
{
    struct study *study = conduct->study;
    const char *state = field_text(outcome, "state");
    bool done = strcmp(state, "done") == 0;

    conduct->forgiven_ns += field_number(outcome, "forgiven_ns");
    conduct->throttled += field_integer(outcome, "throttles") > 0;
    if (done && field_number(outcome, "indebted_ticks") >
                    INDEBTED_SHARE_MAX * field_number(outcome, "ticks"))
        report_note(study->remarks,
                    "a busy thread could not be delayed, since it passes no markers and makes no "
                    "system calls; the gains are too high if the others depend on it");
    if (done && (!study->latency || field_integer(outcome, "latencies"))) {
        keep_trial(conduct, trial, outcome);
    } else if (done || strcmp(state, "stalled") == 0) {
        conduct->stalled++;
        lengthen(conduct, 1.5 * (double)conduct->length_ns);
    } else if (strcmp(state, "blind") == 0) {
        conduct->blind++;
    } else {
        conduct->over = true;
    }
}

static void experiment(struct conduct *conduct)
{
    struct study *study = conduct->study;

    while (!conduct->over && candidates_eligible(&study->candidates)) {
        struct trial trial = choice_next(study->trials, study->trial_count,
                                         candidates_eligible(&study->candidates), conduct->seed);
        json_t *outcome = run_until_settled(conduct, &trial);

        if (outcome)
            take_outcome(conduct, trial, outcome);
        json_decref(outcome);
        show_progress(conduct);
        if (now_ns() - conduct->refreshed_ns > REFRESH_NS)
            refresh(conduct);
    }
}

static pid_t choose_process(struct conduct *conduct, const struct options *options)
{
    json_t *processes;
    pid_t pid = 0;

    if (options->pid)
        return options->pid;
    processes = selection_running(&conduct->daemon, &options->selector, true);
    if (json_array_size(processes) > 1)
        text_say("%zu processes match, and a causal profile is of one; use --pid",
                 json_array_size(processes));
    else if (processes)
        pid = (pid_t)field_integer(json_array_get(processes, 0), "pid");
    json_decref(processes);
    return pid;
}

static bool start(struct conduct *conduct, const struct options *options)
{
    struct study *study = conduct->study;
    const json_t *process;
    json_t *started;
    int error;

    if (!(study->pid = choose_process(conduct, options)))
        return false;
    interval_watch(&conduct->interval, study->pid);
    if (!(conduct->opened = call(conduct, "Measure", options_trace_request(options, study->pid))))
        return false;
    process = json_object_get(conduct->opened, "process");
    study->subject = memory_format("%s (pid %d)", field_text(process, "comm"), study->pid);
    conduct->haskell = strcmp(field_text(process, "runtime"), "ghc") == 0;
    if (study->lines && conduct->haskell) {
        text_say("--lines is for native programs, and %s is Haskell; mark windows in it",
                 study->subject);
        return false;
    }
    started = call(conduct, "Causal",
                   json_pack("{s:s,s:b}", "progress", study->tag, "lines", study->lines));
    if (!started)
        return false;
    json_decref(started);
    if (study->lines && (error = space_open(study->pid, false, &conduct->space))) {
        text_say("cannot read the code of %s: %s", study->subject, strerror(-error));
        return false;
    }
    text_say("slowing %s on purpose for %s, to see what would speed it up; Ctrl-C stops and "
             "reports",
             study->subject, units_time((double)options->duration_ns).text);
    if (conduct_unseen_windows(conduct))
        text_say("%s", conduct_unseen_windows(conduct));
    return true;
}

bool study_conduct(struct study *study, const struct options *options)
{
    struct conduct conduct = {.study = study};
    bool has_report = false;

    if (daemon_open(&conduct.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return false;
    if (getrandom(conduct.seed, sizeof(conduct.seed), GRND_NONBLOCK) < 0)
        conduct.seed[0] = (unsigned short)now_ns();
    interval_open(&conduct.interval);
    if (start(&conduct, options)) {
        study->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
        conduct.start_ns = now_ns();
        conduct.end_ns = conduct.start_ns + options->duration_ns;
        survey(&conduct);
        if (isatty(STDERR_FILENO))
            fputs("\r\x1b[K", stderr);
        has_report = conduct_can_experiment(&conduct);
    }
    if (has_report) {
        experiment(&conduct);
        study->duration_ns = now_ns() - conduct.start_ns;
        if (isatty(STDERR_FILENO))
            fputs("\r\x1b[K", stderr);
        refresh(&conduct);
        conduct_add_notes(&conduct);
    }
    if (conduct.opened)
        json_decref(call(&conduct, "Release", NULL));
    if (conduct.space)
        space_close(conduct.space);
    json_decref(conduct.opened);
    json_decref(conduct.seen);
    interval_close(&conduct.interval);
    daemon_close(&conduct.daemon);
    return has_report;
}

void study_clear(struct study *study)
{
    candidates_clear(&study->candidates);
    json_decref(study->remarks);
    free(study->subject);
    free(study->trials);
}
