#include "query/each.h"

#include <errno.h>
#include <stdlib.h>

#include "link/selection.h"
#include "query/suggest.h"
#include "support/text.h"

static struct selection *choose(struct daemon *daemon, const struct options *options,
                                const struct each *each)
{
    struct selection *matches;
    size_t kept = 0;

    if (options->pid)
        return selection_of_pid(options->pid);
    if (each->traces)
        return selection_running(daemon, &options->selector, true);
    matches = selection_attached(daemon, &options->selector);
    if (!matches)
        return NULL;
    for (size_t i = 0; i < matches->count; i++)
        if (!matches->items[i].superseded)
            matches->items[kept++] = matches->items[i];
    matches->count = kept;
    if (kept == 0)
        selection_say_none_attached(&options->selector);
    return matches;
}

static int call(struct daemon *daemon, const struct options *options, const struct each *each,
                const struct match *process)
{
    struct opened *reply =
        connection_read(&daemon->connection, each->method,
                        each->traces ? options_trace_request(options, process->pid)
                                     : json_pack("{s:i}", "pid", process->pid),
                        each->announce ? &attached_shape : &empty_shape);

    if (!reply && options->pid)
        text_say("%s", daemon->connection.message);
    else if (!reply)
        text_say("%s (pid %d): %s", process->comm, process->pid, daemon->connection.message);
    else if (each->announce)
        each->announce(&reply->process);
    if (connection_refused(&daemon->connection, "NoMarkers"))
        suggest_http(process->pid);
    reply_free(reply);
    return daemon->connection.failure;
}

int each_call(const struct options *options, const struct each *each)
{
    struct selection *processes;
    size_t done = 0, due;
    struct daemon daemon;
    int error = 0;

    if (daemon_open(&daemon, options->socket, DAEMON_REQUIRED) < 0)
        return STATUS_FAILED;
    processes = choose(&daemon, options, each);
    due = processes ? processes->count : 0;
    for (size_t i = 0; i < due && (!error || error == -EREMOTEIO); i++) {
        error = call(&daemon, options, each, &processes->items[i]);
        done += !error;
    }
    if (due > 1 && done < due)
        text_say("%s failed for %zu of %zu processes", options->command->name, due - done, due);
    free(processes);
    daemon_close(&daemon);
    return due > 0 && done == due ? STATUS_DONE : STATUS_FAILED;
}
