#include "query/each.h"

static int run(const struct options *options)
{
    return each_call(options, &(struct each){.method = "Detach"});
}

const struct command command_detach = {
    .name = "detach",
    .summary = "stop tracing a process",
    .description = "Removes the probes from an attached process, and drops its figures.",
    .options = OPTIONS_PROCESS,
    .run = run,
};
