#include "cli/command.h"
#include "link/daemon.h"
#include "render/parts.h"
#include "support/field.h"
#include "support/text.h"

static int run(const struct options *options)
{
    json_t *reply = daemon_ask(options->socket, DAEMON_REQUIRED, "Attach",
                               options_trace_request(options, options->pid));
    const json_t *process = json_object_get(reply, "process");
    json_int_t probes = field_integer(process, "probes");

    if (!reply)
        return STATUS_FAILED;
    text_paragraph(stderr, "", "Attached to %s (pid %d, %s) with %lld probe%s.",
                   field_text(process, "comm"), options->pid, columns_runtime(process).text, probes,
                   text_plural(probes));
    remarks_print_common(stderr, "", process);
    json_decref(reply);
    return STATUS_DONE;
}

const struct command command_attach = {
    .name = "attach",
    .summary = "start tracing a process, and keep on",
    .description = "Starts tracing a running process, and returns once the probes are live. They "
                   "stay until 'perfctl detach' or the end of the process.",
    .options = OPTION(PID) | OPTIONS_TRACING,
    .run = run,
};
