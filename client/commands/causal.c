#include <stdlib.h>
#include <string.h>

#include <perfd/delays.h>

#include "causal/ranking.h"
#include "cli/command.h"
#include "cli/sink.h"
#include "render/render.h"
#include "support/clock.h"
#include "support/output.h"
#include "support/text.h"

#define DURATION_NS_MAX (3600 * NS_PER_SECOND)

static const char only_markers[] =
    "it sees only the windows of markers. Mark the code, or mark only the progress and use --lines";

static bool are_consistent(const struct options *options, const char *tag)
{
    if (!tag)
        text_say("causal needs --progress TAG or --latency TAG");
    else if (options->values[OPTION_PROGRESS] && options->values[OPTION_LATENCY])
        text_say("give --progress or --latency, not both");
    else if (strlen(tag) >= DELAY_TEXT_MAX)
        text_say("causal follows tags of at most %d bytes", DELAY_TEXT_MAX - 1);
    else if (!options->duration_ns || options->duration_ns > DURATION_NS_MAX)
        text_say("causal slows the process, so it needs a --duration of at most 1h; 45s is a "
                 "good start");
    else if (options->output && strcmp(options->output, "-") == 0)
        text_say("the ranking goes to stdout, so -o needs a file");
    else
        return true;
    return false;
}

static bool write_coz(const struct study *study, const char *path)
{
    struct sink sink;

    if (sink_open(&sink, path, (char *const[]){NULL}) < 0)
        return false;
    ranking_write_coz(sink.out, study);
    if (sink_close(&sink) < 0)
        return false;
    text_say("wrote %s; in Coz's viewer, set Minimum Points to %d or less", path, LEVELS + 1);
    return true;
}

static bool report(const struct study *study, const struct options *options)
{
    json_t *ranking = ranking_make(study);

    if (options->given & OPTION(JSON))
        render_json(stdout, ranking);
    else
        ranking_print(stdout, ranking);
    json_decref(ranking);
    if (options->output && !write_coz(study, options->output))
        return false;
    if (!candidates_eligible(&study->candidates)) {
        text_say("no candidate's gain can be predicted; the report gives the reasons");
        return false;
    }
    return !study->failed;
}

static int run(const struct options *options)
{
    const char *latency = options->values[OPTION_LATENCY];
    struct study study = {.tag = latency ? latency : options->values[OPTION_PROGRESS],
                          .latency = latency != NULL,
                          .lines = options->given & OPTION(LINES)};
    int error, status;

    if (!are_consistent(options, study.tag))
        return STATUS_USAGE;
    if (options->output && (error = output_check(options->output))) {
        text_say("cannot write %s: %s", options->output, strerror(-error));
        return STATUS_FAILED;
    }
    study.remarks = json_object();
    status =
        study_conduct(&study, options) && report(&study, options) ? STATUS_DONE : STATUS_FAILED;
    study_clear(&study);
    return status;
}

const struct command command_causal = {
    .name = "causal",
    .summary = "predict what making each window or line faster would gain",
    .description = "Slows the process on purpose for --duration: while one candidate runs, it "
                   "delays all other threads, and from the change in progress it predicts the gain "
                   "of really making that candidate faster. It prints a ranking, and -o also "
                   "writes a file for Coz's viewer. It needs the right to ptrace the process. "
                   "With no daemon running, a private one is started.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTION(ENABLE_GHC_EVENTS) | OPTION(PROGRESS) |
               OPTION(LATENCY) | OPTION(LINES) | OPTION(OUTPUT) | OPTION(JSON),
    .why_not = {[OPTION_FUNC] = only_markers, [OPTION_USDT] = only_markers},
    .run = run,
};
