#include "query/history.h"
#include "query/range.h"
#include "report/report.h"

/* That no marker was seen is a message, not data. */
static void print(FILE *out, struct report *report, const struct view *view,
                  enum render_format format)
{
    render_windows(format == RENDER_TABLE && report_is_silent(report) ? stderr : out, report, view,
                   format);
}

static int run(const struct options *options)
{
    if (!range_check(options))
        return STATUS_USAGE;
    if (options->given & OPTIONS_RANGE)
        return history_print(options, false, print);
    return measure_and_print(options, "Windows", print);
}

const struct command command_windows = {
    .name = "windows",
    .summary = "show what each window of a process cost",
    .description = "Shows what each window cost on each thread. For an attached process it prints "
                   "the figures since the attach, at once, or those of the next --duration. Any "
                   "other process is traced until --duration, Ctrl-C or its end. With no daemon "
                   "running, a private one is started. --since and --until read the history that "
                   "perfd keeps of services that a rule matches.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTIONS_TRACING | OPTIONS_VIEW | OPTIONS_RANGE |
               OPTIONS_FORMAT,
    .run = run,
};
