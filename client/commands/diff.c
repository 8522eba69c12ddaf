#include <string.h>

#include "census/compare.h"
#include "cli/command.h"
#include "cli/sink.h"
#include "compare/compare.h"
#include "compare/conditions.h"
#include "compare/print.h"
#include "support/text.h"

#define DEFAULT_THRESHOLD_PERCENT 5
#define MAX_THRESHOLD_PERCENT 100000

static bool parse_gate(struct gate *gate, const struct options *options)
{
    const char *stat = options->values[OPTION_STAT], *limit = options->values[OPTION_THRESHOLD];
    double percent = limit ? options_parse_percent(limit) : DEFAULT_THRESHOLD_PERCENT;

    *gate = (struct gate){options->view.metrics, STAT_MEAN, percent / 100,
                          options->given & OPTION(ALLOW_MISSING)};
    if (stat && strcmp(stat, "mean") != 0)
        gate->stat = strcmp(stat, "p50") == 0 ? STAT_P50 : STAT_P99;
    if (stat && strcmp(stat, stats_names[gate->stat]) != 0)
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

static bool knows_metrics(const struct view *view, struct side *old, const struct side *new)
{
    const struct named_texts *lists[] = {&old->units, &new->units, &old->unavailable,
                                         &new->unavailable};
    struct report source = {.runtime = "native", .region = &old->region};

    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        list_each(metric, lists[i])
            list_add(source.region, &source.units, metric);
    return view_check(view, &source) == 0;
}

static int open_sink(struct sink *sink, const struct side *old, const struct side *new,
                     const struct options *options)
{
    char *inputs[2 * SIDE_MAX_FILES + 2] = {"-"}, **next = inputs + 1;

    list_each(file, &old->files)
        *next++ = (char *)file->name;
    list_each(file, &new->files)
        *next++ = (char *)file->name;
    return sink_open(sink, options->output, inputs);
}

static int compare_censuses(const struct side *old, const struct side *new,
                            const struct options *options)
{
    option_set refused =
        options->given & ~(OPTIONS_GLOBAL | OPTION(TO) | OPTION(OUTPUT) | OPTION(JSON));
    struct sink sink;

    if (!old->census || !new->census) {
        text_say("nothing is comparable: only %s is a census of a heap",
                 (old->census ? old : new)->files.items[0]->name);
        return STATUS_FAILED;
    }
    if (refused) {
        text_say("censuses of a heap do not allow %s", option_specs[__builtin_ctzll(refused)].name);
        return STATUS_FAILED;
    }
    if (open_sink(&sink, old, new, options) < 0)
        return STATUS_FAILED;
    census_compare(sink.out, old->census, new->census, options->format == RENDER_JSON);
    return sink_close(&sink) < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int print_result(const struct comparison *result, const struct options *options)
{
    struct sink sink;
    bool written;

    if (open_sink(&sink, result->old, result->new, options) < 0)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        comparison_print_json(sink.out, result);
    else
        comparison_print(sink.out, result);
    written = sink_close(&sink) == 0;
    comparison_say(result);
    if (result->outcome == OUTCOME_REGRESSION)
        return STATUS_REGRESSION;
    return written && result->outcome == OUTCOME_PASS ? STATUS_DONE : STATUS_FAILED;
}

static int compare(struct side *old, struct side *new, const struct options *options)
{
    struct gate gate;
    size_t old_count = parse_gate(&gate, options) ? count_old(options) : 0;

    if (old_count == 0)
        return STATUS_USAGE;
    old->means_only = new->means_only = gate.stat == STAT_MEAN;
    for (size_t i = 0; options->operands[i]; i++)
        if (side_read(i < old_count ? old : new, options->operands[i]) < 0)
            return STATUS_FAILED;
    if (old->census || new->census)
        return compare_censuses(old, new, options);
    if (!knows_metrics(&options->view, old, new))
        return STATUS_USAGE;
    if (!conditions_times_agree(old, new))
        return STATUS_FAILED;
    return print_result(compare_sides(&old->region, old, new, &gate), options);
}

static int run(const struct options *options)
{
    struct side old = {.glob = options->view.tag, .corrected = options->view.corrected}, new = old;
    int status = compare(&old, &new, options);

    region_free(&old.region);
    region_free(&new.region);
    return status;
}

const struct command command_diff = {
    .name = "diff",
    .summary = "compare saved reports, and fail on a regression",
    .description =
        "Compares reports that were saved with --json: for each tag and metric, the "
        "change per window with a confidence interval. A side is a file, - for stdin, or "
        "a directory of .json files; for lists of files, write OLD... --to NEW... "
        "Several runs per side show the noise between runs. It exits with 3 if wall, cpu "
        "or alloc with forks, instructions or the allocation outside every window, or else a "
        "metric of --metric, or a route's share of 5xx, is worse by more than "
        "--threshold and beyond noise, and with 1 if it cannot tell. Of two censuses that heap "
        "saved, it shows which kinds grew or shrank, and judges nothing.",
    .options = OPTION(TAG) | OPTION(METRIC) | OPTION(CORRECTED) | OPTION(TO) | OPTION(THRESHOLD) |
               OPTION(STAT) | OPTION(ALLOW_MISSING) | OPTION(OUTPUT) | OPTION(JSON),
    .operands = "OLD NEW",
    .takes_files = true,
    .run = run,
};
