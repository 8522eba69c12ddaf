#include "query/each.h"
#include "render/parts.h"
#include "support/text.h"

static void announce(const struct process *process)
{
    struct region region = {0};
    char probes[40] = "";

    /* A server that is traced only for --http has none. */
    if (process->probes)
        snprintf(probes, sizeof(probes), " with %lld probe%s", (long long)process->probes,
                 text_plural(process->probes));
    text_paragraph(stderr, "", "Attached to %s (pid %lld, %s)%s.", process->comm,
                   (long long)process->pid,
                   columns_runtime(process->runtime, process->runtime_version).text, probes);
    remarks_print_common(stderr, "", process_as_report(&region, process));
    region_free(&region);
}

static int run(const struct options *options)
{
    return each_call(options,
                     &(struct each){.method = "Attach", .traces = true, .announce = announce});
}

const struct command command_attach = {
    .name = "attach",
    .summary = "start tracing a process, and keep on",
    .description = "Starts tracing a running process, and returns once the probes are live. They "
                   "stay until 'perfctl detach' or the end of the process.",
    .options = OPTIONS_PROCESS | OPTIONS_TRACING,
    .run = run,
};
