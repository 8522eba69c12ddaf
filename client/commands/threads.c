#include "query/measure.h"

static int run(const struct options *options)
{
    return measure_and_print(options, "Threads", render_threads);
}

const struct command command_threads = {
    .name = "threads",
    .summary = "show totals per thread, in or out of windows",
    .description = "Shows each thread's slices, CPU time and allocation, in or out of windows, and "
                   "the garbage collections. The program needs no markers. It measures as "
                   "'perfctl windows' does.",
    .options =
        OPTIONS_PROCESS | OPTION(DURATION) | OPTION(MAX_OVERHEAD) | OPTION(LIMIT) | OPTIONS_FORMAT,
    .run = run,
};
