#include "cli/command.h"
#include "link/daemon.h"

static int run(const struct options *options)
{
    json_t *reply = daemon_ask(options->socket, DAEMON_REQUIRED, "Reset",
                               json_pack("{s:i}", "pid", options->pid));
    int status = reply ? STATUS_DONE : STATUS_FAILED;

    json_decref(reply);
    return status;
}

const struct command command_reset = {
    .name = "reset",
    .summary = "zero the figures of an attached process",
    .description = "Zeroes the figures of an attached process. Tracing goes on.",
    .options = OPTION(PID),
    .run = run,
};
