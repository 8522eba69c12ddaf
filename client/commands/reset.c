#include "query/each.h"

static int run(const struct options *options)
{
    return each_call(options, &(struct each){.method = "Reset"});
}

const struct command command_reset = {
    .name = "reset",
    .summary = "zero the figures of an attached process",
    .description = "Zeroes the figures of an attached process. Tracing goes on.",
    .options = OPTIONS_PROCESS,
    .run = run,
};
