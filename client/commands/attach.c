#include "commands/each.h"
#include "render/parts.h"
#include "support/field.h"
#include "support/text.h"

static void announce(const json_t *reply)
{
    const json_t *process = json_object_get(reply, "process");
    json_int_t probes = field_integer(process, "probes");

    text_paragraph(stderr, "", "Attached to %s (pid %lld, %s) with %lld probe%s.",
                   field_text(process, "comm"), field_integer(process, "pid"),
                   columns_runtime(process).text, probes, text_plural(probes));
    remarks_print_common(stderr, "", process);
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
