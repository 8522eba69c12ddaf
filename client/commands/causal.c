#include <string.h>

#include <perfd/delays.h>

#include "causal/experiments.h"
#include "causal/ranking.h"
#include "cli/command.h"
#include "cli/sink.h"
#include "lib/clock.h"
#include "support/text.h"

#define DURATION_NS_MAX (3600 * NS_PER_S)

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
    else if (options->given & OPTION(DEBUG_FILE) && !(options->given & OPTION(LINES)))
        text_say("--debug-file gives source lines, so it needs --lines");
    else
        return true;
    return false;
}

static bool write_coz(const struct causal_result *result, const char *path)
{
    struct sink sink;

    sink_begin(&sink, path);
    ranking_write_coz(sink.out, result);
    if (sink_close(&sink) < 0)
        return false;
    text_say("wrote %s; in Coz's viewer, set Minimum Points to %d or less", path, LEVELS + 1);
    return true;
}

static bool report(struct causal_result *result, const struct options *options)
{
    const struct ranking *ranking = ranking_make(result);
    json_t *json = options->given & OPTION(JSON) ? ranking_encode(ranking) : NULL;

    if (json)
        render_json(stdout, json);
    else
        ranking_print(stdout, ranking);
    json_decref(json);
    if (options->output && !write_coz(result, options->output))
        return false;
    if (!candidates_eligible(&result->candidates)) {
        text_say("no candidate's gain can be predicted; the report gives the reasons");
        return false;
    }
    return !result->failed;
}

static int run(const struct options *options)
{
    const char *latency = options->values[OPTION_LATENCY];
    struct causal_result result = {.tag = latency ? latency : options->values[OPTION_PROGRESS],
                                   .latency = latency != NULL,
                                   .lines = options->given & OPTION(LINES)};
    int status;

    if (!are_consistent(options, result.tag))
        return STATUS_USAGE;
    if (sink_check(options->output) < 0)
        return STATUS_FAILED;
    status =
        experiments_run(&result, options) && report(&result, options) ? STATUS_DONE : STATUS_FAILED;
    experiments_clear(&result);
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
    .options = OPTIONS_PROCESS | OPTION(DURATION) |
               (OPTIONS_TRACING & ~(OPTIONS_OF_FIGURES | OPTION(MAX_OVERHEAD))) | OPTION(PROGRESS) |
               OPTION(LATENCY) | OPTION(LINES) | OPTION(DEBUG_FILE) | OPTION(OUTPUT) | OPTION(JSON),
    .run = run,
};
