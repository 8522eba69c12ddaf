#include "causal/experiments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "causal/caveats.h"
#include "causal/choice.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "render/units.h"
#include "report/notes.h"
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
#define SLACK_UNITS 2 /* that are under way at the two ends */
#define SLACK_SHARE 0.03
#define BASELINES_HEEDED 3 /* since one may be disturbed */

static int64_t now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* Adds the span to `parameters`, which may be NULL. Any failure ends the run. */
static void *call(struct causal_run *run, const char *method, json_t *parameters,
                  const struct shape *shape)
{
    void *reply;

    if (run->broken) {
        json_decref(parameters);
        return NULL;
    }
    parameters = parameters ? parameters : json_object();
    if (run->opened)
        json_object_set_new(parameters, "span", json_integer(run->opened->span));
    reply = daemon_read(&run->daemon, method, parameters, shape);
    if (!reply)
        run->result->failed = run->over = run->broken = true;
    return reply;
}

static void show_progress(const struct causal_run *run)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r%.1f s of %s, %zu experiments on %d candidates\x1b[K",
                (double)(now_ns() - run->start_ns) / NS_PER_S,
                units_time((double)(run->end_ns - run->start_ns)).text, run->result->trial_count,
                run->result->candidates.count);
}

/* Returns whether the run goes on. */
static bool rest(struct causal_run *run, int64_t sleep_ns)
{
    int64_t left_ns = run->end_ns - now_ns();

    if (!run->over && left_ns > 0)
        interval_wait(&run->interval, sleep_ns < left_ns ? sleep_ns : left_ns,
                      run->daemon.connection.fd);
    run->over |= now_ns() >= run->end_ns || interval_interrupted(&run->interval, 0);
    return !run->over;
}

static void refresh(struct causal_run *run)
{
    struct candidates_reply *reply = call(run, "Candidates", NULL, &candidates_reply_shape);

    if (!reply)
        return;
    reply_free(run->seen);
    run->seen = reply;
    if (run->space)
        candidates_take_lines(&run->result->candidates, reply, run->space);
    else
        candidates_take_windows(&run->result->candidates, reply);
    for (int i = 0; reply->realtime_marked && i < run->result->candidates.count; i++)
        run->result->candidates.list[i].refusal =
            "a real-time thread passes markers, and such threads are never delayed";
    caveats_judge_collections(run);
    run->over |= reply->ended;
    run->refreshed_ns = now_ns();
}

static void lengthen(struct causal_run *run, double length_ns)
{
    run->length_ns = (int64_t)fmin(fmax((double)run->length_ns, length_ns), LENGTH_NS_MAX);
}

/* Watches, with no delays, until it knows the pace and has something to try. */
static void survey(struct causal_run *run)
{
    int64_t duration_ns = run->end_ns - run->start_ns, first_ns = 0;
    int64_t first = 0, units = 0;

    for (int steps = 1; rest(run, SURVEY_STEP_NS); steps++) {
        refresh(run);
        show_progress(run);
        if (!first) {
            first = run_progress(run).completions;
            first_ns = now_ns();
        }
        units = run_progress(run).completions - first;
        if (steps >= SURVEY_STEPS_MIN && units >= SURVEY_PROGRESS_MIN &&
            (candidates_eligible(&run->result->candidates) || now_ns() - first_ns > REFRESH_NS))
            break;
    }
    run->length_ns = LENGTH_NS_MIN;
    lengthen(run, fmin((double)duration_ns / LENGTHS_PER_DURATION, LENGTH_NS_USUAL_MAX));
    if (units)
        lengthen(run, UNITS_PER_LENGTH * (double)(now_ns() - first_ns) / (double)units);
}

static json_t *describe(const struct causal_run *run, const struct trial *trial)
{
    json_t *request = json_pack("{s:I,s:I}", "settling_ns", (json_int_t)run->length_ns / 3,
                                "length_ns", (json_int_t)run->length_ns);
    const struct candidate *candidate;

    if (trial->candidate == BASELINE)
        return request;
    candidate = &run->result->candidates.list[trial->candidate];
    json_object_set_new(request, "percent",
                        json_integer(lround(100 * level_speedup(trial->level))));
    if (candidate->addresses)
        json_object_set(request, "addresses", candidate->addresses);
    else
        json_object_set_new(request, "tag", json_integer(candidate->tag));
    return request;
}

/* Returns its outcome, or NULL if the run has ended first. */
static struct outcome *run_experiment(struct causal_run *run, const struct trial *trial)
{
    int64_t sleep_ns = run->length_ns / 3 + run->length_ns + POLL_NS;

    reply_free(call(run, "Experiment", describe(run, trial), &empty_shape));
    for (int polls = 0; rest(run, sleep_ns); polls++) {
        struct outcome *outcome = call(run, "Outcome", NULL, &outcome_shape);

        if (!outcome || strcmp(outcome->state, "running") != 0)
            return outcome;
        reply_free(outcome);
        sleep_ns = POLL_NS << (polls < 6 ? polls : 6);
    }
    return NULL;
}

/*
 * Tells an experiment in which a queue still fills or drains, and so lends progress. The stages
 * around a queue show as tags that otherwise come once for each unit of progress. Returns a tag
 * that is out of step, or -1.
 */
static int check_balance(struct balance *balance, const struct outcome *outcome, bool is_baseline)
{
    double progress = (double)outcome->progress;

    for (int tag = 0; tag < DELAY_TAGS_MAX; tag++) {
        double count = (size_t)tag < outcome->completions.count
                           ? (double)outcome->completions.items[tag]->count
                           : 0;
        bool in_step = fabs(count - progress) <= SLACK_UNITS + SLACK_SHARE * progress;

        if (is_baseline && balance->baselines < BASELINES_HEEDED)
            balance->in_step[tag] |= in_step && count > 0;
        if (balance->in_step[tag] && !balance->given_up[tag] && !in_step)
            return tag;
    }
    balance->baselines += is_baseline;
    return -1;
}

/* Goes on with the same experiment while a queue fills or drains. */
static struct outcome *run_until_settled(struct causal_run *run, const struct trial *trial)
{
    int64_t patience_ns = (run->end_ns - run->start_ns) / PATIENCES_PER_DURATION;
    int64_t give_up_ns = now_ns() + patience_ns;

    for (int tries = 1;; tries++) {
        struct outcome *outcome = run_experiment(run, trial);
        int tag = -1;

        if (!outcome)
            return NULL;
        if (strcmp(outcome->state, "done") == 0)
            tag = check_balance(&run->balance, outcome, trial->candidate == BASELINE);
        run->result->delay_ns += outcome->delay_ns;
        if (tag < 0)
            return outcome;
        if (tries >= TRIES_MIN && now_ns() > give_up_ns) {
            run->balance.given_up[tag] = true;
            notes_add(&run->result->region, &run->result->notes,
                      "under delays '%s' did not keep step with '%s'; if a long queue lies between "
                      "them, some gains are too high",
                      (size_t)tag < run->seen->tags.count ? run->seen->tags.items[tag]->tag
                                                          : "a new tag",
                      run->result->tag);
            return outcome;
        }
        reply_free(outcome);
    }
}

static void keep_trial(struct causal_run *run, struct trial trial, const struct outcome *outcome)
{
    struct causal_result *result = run->result;

    trial.virtual_ns = outcome->virtual_ns;
    trial.progress = outcome->progress;
    trial.chosen_ticks = outcome->chosen_ticks;
    trial.cost = result->latency ? (double)outcome->latency_ns / (double)outcome->latencies
                                 : (double)trial.virtual_ns / (double)trial.progress;
    if (trial.candidate == BASELINE) {
        run->outside_wakes +=
            (double)outcome->outside_wakes - (process_is_haskell(&run->opened->process)
                                                  ? 2 * (double)trial.virtual_ns / GHC_TICK_NS
                                                  : 0);
        run->progress += (double)trial.progress;
        lengthen(run, UNITS_PER_LENGTH * trial.cost);
    }
    result->trials = memory_resize(result->trials, result->trial_count + 1, sizeof(trial));
    result->trials[result->trial_count++] = trial;
}

static void take_outcome(struct causal_run *run, struct trial trial, const struct outcome *outcome)
{
    struct causal_result *result = run->result;
    const char *state = outcome->state;
    bool done = strcmp(state, "done") == 0;

    run->forgiven_ns += (double)outcome->forgiven_ns;
    run->throttled += outcome->throttles > 0;
    if (done && (double)outcome->indebted_ticks > INDEBTED_SHARE_MAX * (double)outcome->ticks)
        notes_add(&result->region, &result->notes,
                  "a busy thread could not be delayed, since it passes no markers and makes no "
                  "system calls; the gains are too high if the others depend on it");
    if (done && (!result->latency || outcome->latencies)) {
        keep_trial(run, trial, outcome);
    } else if (done || strcmp(state, "stalled") == 0) {
        run->stalled++;
        lengthen(run, 1.5 * (double)run->length_ns);
    } else if (strcmp(state, "blind") == 0) {
        run->blind++;
    } else {
        run->over = true;
    }
}

static void experiment(struct causal_run *run)
{
    struct causal_result *result = run->result;

    while (!run->over && candidates_eligible(&result->candidates)) {
        struct trial trial = choice_next(result->trials, result->trial_count,
                                         candidates_eligible(&result->candidates), run->seed);
        struct outcome *outcome = run_until_settled(run, &trial);

        if (outcome)
            take_outcome(run, trial, outcome);
        reply_free(outcome);
        show_progress(run);
        if (now_ns() - run->refreshed_ns > REFRESH_NS)
            refresh(run);
    }
}

static pid_t choose_process(struct causal_run *run, const struct options *options)
{
    struct selection *processes;
    pid_t pid = 0;

    if (options->pid)
        return options->pid;
    processes = selection_running(&run->daemon, &options->selector, true);
    if (processes && processes->count > 1)
        text_say("%zu processes match, and a causal profile is of one; use --pid",
                 processes->count);
    else if (processes)
        pid = processes->items[0].pid;
    free(processes);
    return pid;
}

static bool start(struct causal_run *run, const struct options *options)
{
    struct causal_result *result = run->result;
    json_t *request;
    int error;

    if (!(result->pid = choose_process(run, options)))
        return false;
    interval_watch(&run->interval, result->pid);
    request = options_trace_request(options, result->pid);
    json_object_set_new(json_object_get(request, "options"), "unlimited", json_true());
    if (!(run->opened = call(run, "Measure", request, &opened_shape)))
        return false;
    run->opened_ns = now_ns();
    result->subject =
        region_format(&result->region, "%s (pid %d)", run->opened->process.comm, result->pid);
    if (result->lines && process_is_haskell(&run->opened->process)) {
        text_say("--lines is for native programs, and %s is Haskell; mark windows in it",
                 result->subject);
        return false;
    }
    reply_free(call(run, "Causal",
                    json_pack("{s:s,s:b}", "progress", result->tag, "lines", result->lines),
                    &empty_shape));
    if (run->broken)
        return false;
    if (result->lines && (error = space_open(result->pid, false, &run->space))) {
        text_say("cannot read the code of %s: %s", result->subject, strerror(-error));
        return false;
    }

    struct failure failure;

    if (result->lines &&
        space_use_debug_file(run->space, options->values[OPTION_DEBUG_FILE], &failure)) {
        text_say("%s", failure.message);
        return false;
    }
    text_say("slowing %s on purpose for %s, to see what would speed it up; Ctrl-C stops and "
             "reports",
             result->subject, units_time((double)options->duration_ns).text);
    return true;
}

bool experiments_run(struct causal_result *result, const struct options *options)
{
    struct causal_run run = {.result = result};
    bool has_report = false;

    if (daemon_open(&run.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return false;
    if (getrandom(run.seed, sizeof(run.seed), GRND_NONBLOCK) < 0)
        run.seed[0] = (unsigned short)now_ns();
    interval_open(&run.interval);
    if (start(&run, options)) {
        result->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
        run.start_ns = now_ns();
        run.end_ns = run.start_ns + options->duration_ns;
        survey(&run);
        if (isatty(STDERR_FILENO))
            fputs("\r\x1b[K", stderr);
        has_report = caveats_can_experiment(&run);
    }
    if (has_report) {
        experiment(&run);
        result->duration_ns = now_ns() - run.start_ns;
        if (isatty(STDERR_FILENO))
            fputs("\r\x1b[K", stderr);
        refresh(&run);
        caveats_add_notes(&run);
    }
    if (run.opened)
        reply_free(call(&run, "Release", NULL, &empty_shape));
    space_close(run.space);
    reply_free(run.opened);
    reply_free(run.seen);
    interval_close(&run.interval);
    daemon_close(&run.daemon);
    return has_report;
}

void experiments_clear(struct causal_result *result)
{
    candidates_clear(&result->candidates);
    region_free(&result->region);
    free(result->trials);
}
