#include "render/slow.h"
#include "query/history.h"
#include "query/range.h"

static int run(const struct options *options)
{
    if (!range_check(options))
        return STATUS_USAGE;
    if (options->given & (options->pid ? OPTION(BUILD) : OPTIONS_RANGE))
        return history_print(options, true, render_slow);
    return measure_and_print(options, "Slow", render_slow);
}

const struct command command_slow = {
    .name = "slow",
    .summary = "show the slowest single windows, and what made them slow",
    .description =
        "Shows the slowest windows of each tag beside the tag's median: 3 of them, or "
        "as many as -n says. For an attached process they are those of the last hour, "
        "or of the next --duration. Any other process is traced until --duration, "
        "Ctrl-C or its end. With --unit or --comm, --since and --until read the history.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTIONS_TRACING | OPTION(TAG) | OPTION(LIMIT) |
               OPTIONS_RANGE | OPTION(JSON),
    .run = run,
};
