#include "commands/measure.h"

static int run(const struct options *options)
{
    return measure_and_print(options, "Windows", render_windows);
}

const struct command command_windows = {
    .name = "windows",
    .summary = "show what each window of a process cost",
    .description = "Shows what each window cost on each thread. For an attached process it prints "
                   "the figures since the attach, at once, or those of the next --duration. Any "
                   "other process is traced until --duration, Ctrl-C or its end. With no daemon "
                   "running, a private one is started.",
    .options = OPTION(PID) | OPTION(DURATION) | OPTIONS_TRACING | OPTIONS_VIEW | OPTIONS_FORMAT,
    .run = run,
};
