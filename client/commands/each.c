#include "commands/each.h"

#include <errno.h>

#include "link/selection.h"
#include "support/field.h"
#include "support/text.h"

static json_t *choose(struct daemon *daemon, const struct options *options, const struct each *each)
{
    json_t *matches;

    if (options->pid)
        return json_pack("[{s:i}]", "pid", options->pid);
    if (each->traces)
        return selection_running(daemon, &options->selector, true);
    matches = selection_attached(daemon, &options->selector);
    for (size_t i = json_array_size(matches); i-- > 0;)
        if (field_true(json_array_get(matches, i), SELECTION_SUPERSEDED))
            json_array_remove(matches, i);
    if (matches && json_array_size(matches) == 0)
        selection_say_none_attached(&options->selector);
    return matches;
}

static int call(struct daemon *daemon, const struct options *options, const struct each *each,
                const json_t *process)
{
    pid_t pid = (pid_t)field_integer(process, "pid");
    json_t *reply = NULL;
    int error = connection_call(&daemon->connection, each->method,
                                each->traces ? options_trace_request(options, pid)
                                             : json_pack("{s:i}", "pid", pid),
                                &reply);

    if (error && options->pid)
        text_say("%s", daemon->connection.message);
    else if (error)
        text_say("%s (pid %d): %s", field_text(process, "comm"), pid, daemon->connection.message);
    else if (each->announce)
        each->announce(reply);
    json_decref(reply);
    return error;
}

int each_call(const struct options *options, const struct each *each)
{
    json_t *processes;
    size_t done = 0, due;
    struct daemon daemon;
    int error = 0;

    if (daemon_open(&daemon, options->socket, DAEMON_REQUIRED) < 0)
        return STATUS_FAILED;
    processes = choose(&daemon, options, each);
    due = json_array_size(processes);
    for (size_t i = 0; i < due && (!error || error == -EREMOTEIO); i++) {
        error = call(&daemon, options, each, json_array_get(processes, i));
        done += !error;
    }
    if (due > 1 && done < due)
        text_say("%s failed for %zu of %zu processes", options->command->name, due - done, due);
    json_decref(processes);
    daemon_close(&daemon);
    return due > 0 && done == due ? STATUS_DONE : STATUS_FAILED;
}
