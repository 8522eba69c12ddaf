#include "query/measure.h"
#include "support/text.h"

static int run(const struct options *options)
{
    if (options->view.by == ROWS_BY_TAG) {
        text_say("--by needs thread or label here, since a thread's totals belong to no tag");
        return STATUS_USAGE;
    }
    return measure_and_print(options, "Threads", render_threads);
}

const struct command command_threads = {
    .name = "threads",
    .summary = "show totals per thread, in or out of windows",
    .description = "Shows each thread's slices, CPU time and allocation, in or out of windows, the "
                   "garbage collections, the heap, how many threads are alive and which windows "
                   "are open. --by label adds up the threads of each label. The program needs no "
                   "markers. It measures as "
                   "'perfctl windows' does.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTION(MAX_OVERHEAD) | OPTION(BY) |
               OPTION(LIMIT) | OPTIONS_FORMAT,
    .run = run,
};
