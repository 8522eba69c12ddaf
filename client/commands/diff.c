#include <string.h>

#include "cli/command.h"
#include "cli/sink.h"
#include "compare/compare.h"
#include "render/comparison.h"
#include "support/field.h"
#include "support/text.h"

#define DEFAULT_THRESHOLD_PERCENT 5
#define MAX_THRESHOLD_PERCENT 100000

static bool parse_gate(struct gate *gate, const struct options *options)
{
    const char *stat = options->values[OPTION_STAT], *limit = options->values[OPTION_THRESHOLD];
    double percent = limit ? options_parse_percent(limit) : DEFAULT_THRESHOLD_PERCENT;

    *gate = (struct gate){options->view.metrics, CHANGE_MEAN, percent / 100,
                          options->given & OPTION(ALLOW_MISSING)};
    while (stat && gate->stat < CHANGE_P99 && strcmp(stat, change_stat_names[gate->stat]) != 0)
        gate->stat++;
    if (stat && strcmp(stat, change_stat_names[gate->stat]) != 0)
        text_say("--stat needs mean, p50 or p99, not '%s'", stat);
    else if (percent < 0 || percent > MAX_THRESHOLD_PERCENT)
        text_say("--threshold needs a percentage from 0 to %d, not '%s'", MAX_THRESHOLD_PERCENT,
                 limit);
    else
        return true;
    return false;
}

/* Returns how many operands are of the old side, or 0 after saying what is wrong. */
static size_t count_old(const struct options *options)
{
    size_t count = 0, piped = 0,
           old = options->given & OPTION(TO) ? options->operands_before_to : 1;

    for (; options->operands[count]; count++)
        piped += strcmp(options->operands[count], "-") == 0;
    if (old == 0 || old == count)
        text_say("diff needs both OLD and NEW");
    else if (count > 2 && !(options->given & OPTION(TO)))
        text_say("with more than two files, put --to between the old ones and the new ones");
    else if (piped > 1)
        text_say("only one file can be -, which is stdin");
    else
        return old;
    return 0;
}

static bool knows_metrics(const struct view *view, const struct side *old, const struct side *new)
{
    json_t *source = json_object(), *known = field_object(source, "units");
    bool fits;

    json_object_update(known, old->units);
    json_object_update(known, new->units);
    json_object_update(known, old->unavailable);
    json_object_update(known, new->unavailable);
    json_object_set_new(source, "runtime", json_string("native"));
    fits = view_check(view, source) == 0;
    json_decref(source);
    return fits;
}

static int open_sink(struct sink *sink, const char *path, const json_t *result)
{
    char *inputs[2 * SIDE_MAX_FILES + 2] = {"-"}, **next = inputs + 1;
    const json_t *file;
    size_t i;

    json_array_foreach(json_object_get(result, "old"), i, file)
        *next++ = (char *)field_text(file, "file");
    json_array_foreach(json_object_get(result, "new"), i, file)
        *next++ = (char *)field_text(file, "file");
    return sink_open(sink, path, inputs);
}

static int print_result(const json_t *result, const struct options *options)
{
    const char *outcome = field_text(result, "result");
    bool regression = strcmp(outcome, "regression") == 0, written;
    struct sink sink;

    if (open_sink(&sink, options->output, result) < 0)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(sink.out, result);
    else
        comparison_print(sink.out, result);
    written = sink_close(&sink) == 0;
    comparison_say(result);
    if (regression)
        return STATUS_REGRESSION;
    return written && strcmp(outcome, "pass") == 0 ? STATUS_DONE : STATUS_FAILED;
}

static int compare(struct side *old, struct side *new, const struct options *options)
{
    struct gate gate;
    size_t old_count = parse_gate(&gate, options) ? count_old(options) : 0;
    json_t *result;
    int status;

    if (old_count == 0)
        return STATUS_USAGE;
    old->means_only = new->means_only = gate.stat == CHANGE_MEAN;
    for (size_t i = 0; options->operands[i]; i++)
        if (side_read(i < old_count ? old : new, options->operands[i]) < 0)
            return STATUS_FAILED;
    if (!knows_metrics(&options->view, old, new))
        return STATUS_USAGE;
    if (!compare_times_agree(old, new))
        return STATUS_FAILED;
    result = compare_sides(old, new, &gate);
    status = print_result(result, options);
    json_decref(result);
    return status;
}

static int run(const struct options *options)
{
    struct side old, new;
    int status;

    side_init(&old, options->view.tag, options->view.corrected);
    side_init(&new, options->view.tag, options->view.corrected);
    status = compare(&old, &new, options);
    side_free(&old);
    side_free(&new);
    return status;
}

const struct command command_diff = {
    .name = "diff",
    .summary = "compare saved reports, and fail on a regression",
    .description =
        "Compares reports that were saved with --json: for each tag and metric, the "
        "change per window with a confidence interval. A side is a file, - for stdin, or "
        "a directory of .json files; for lists of files, write OLD... --to NEW... "
        "Several runs per side show the noise between runs. It exits with 3 if wall, cpu, "
        "alloc or instructions, or else a metric of --metric, is worse by more than "
        "--threshold and beyond noise, and with 1 if it cannot tell.",
    .options = OPTION(TAG) | OPTION(METRIC) | OPTION(CORRECTED) | OPTION(TO) | OPTION(THRESHOLD) |
               OPTION(STAT) | OPTION(ALLOW_MISSING) | OPTION(OUTPUT) | OPTION(JSON),
    .operands = "OLD NEW",
    .takes_files = true,
    .run = run,
};
