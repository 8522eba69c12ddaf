#include "cli/command.h"
#include "link/daemon.h"

static int run(const struct options *options)
{
    json_t *reply = daemon_ask(options->socket, DAEMON_REQUIRED, "Detach",
                               json_pack("{s:i}", "pid", options->pid));
    int status = reply ? STATUS_DONE : STATUS_FAILED;

    json_decref(reply);
    return status;
}

const struct command command_detach = {
    .name = "detach",
    .summary = "stop tracing a process",
    .description = "Removes the probes from an attached process, and drops its figures.",
    .options = OPTION(PID),
    .run = run,
};
