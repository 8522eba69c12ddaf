#include <pwd.h>

#include "cli/command.h"
#include "lib/listening.h"
#include "link/daemon.h"
#include "link/replies.h"
#include "render/parts.h"
#include "support/text.h"

/* NULL if it is not traced. */
static const struct process *find_traced(const struct status *status, int64_t pid)
{
    list_each(process, &status->processes)
        if (process->pid == pid && !process_has_ended(process))
            return process;
    return NULL;
}

static const char *user_of(const struct traceable *process)
{
    const struct passwd *account = getpwuid((uid_t)process->uid);

    return account ? account->pw_name : NULL;
}

static void print_json(const struct traceables *reply, const struct status *status)
{
    list_each(process, &reply->processes) {
        const struct process *traced = find_traced(status, process->pid) ?: &(struct process){0};

        json_object_update_new(process->source,
                               json_pack("{s:o?,s:b,s:s?,s:s?,s:s?}", "user",
                                         json_string(user_of(process)), "attached",
                                         traced->attached, "state", traced->state, "rule",
                                         traced->rule, "service", traced->service));
        json_object_set_new(process->source, "without",
                            json_incref(json_object_get(traced->source, "without"))
                                ?: json_array());
        json_object_set_new(process->source, "without_reason",
                            json_string(traced->without_reason) ?: json_null());
    }
    render_json(stdout, reply->source);
}

static void add_markers(struct table *table, const struct traceable *process)
{
    if (process->markers.count > 0)
        table_text(table, process->markers.count > 1 ? "both" : process->markers.items[0]->text);
    else
        table_text(table, process->markers_unknown ? "unknown" : "none");
}

static void add_listens(struct table *table, const struct traceable *process)
{
    if (!number_known(process->listens))
        table_text(table, "-");
    else if (number_or_zero(process->listens) == LISTENING_UNIX)
        table_text(table, "unix");
    else
        table_cell(table, ":%lld", (long long)number_or_zero(process->listens));
}

static void add_user(struct table *table, const struct traceable *process)
{
    const char *user = user_of(process);

    if (user)
        table_text(table, user);
    else
        table_cell(table, "%lld", (long long)process->uid);
}

static void add_place(struct table *table, const struct traceable *process)
{
    if (process->container)
        table_cell(table, "container %s", process->container);
    else
        table_text(table, process->unit ?: "-");
}

static void add_attached(struct table *table, const struct process *traced)
{
    const char *detail = traced && traced->without.count ? ", less detail" : "";

    if (traced && traced->rule)
        table_cell(table, "rule %s%s", traced->rule, detail);
    else if (traced && traced->attached)
        table_cell(table, "yes%s", detail);
    else
        table_text(table, "no");
}

static void print_table(const struct traceables *reply, const struct status *status)
{
    struct table *table = table_new();

    columns_processes(table, &reply->processes);
    table_column(table, TABLE_TEXT, NULL, "markers");
    list_each(process, &reply->processes)
        add_markers(table, process);
    table_column(table, TABLE_TEXT, NULL, "user");
    list_each(process, &reply->processes)
        add_user(table, process);
    table_column(table, TABLE_TEXT, NULL, "attached");
    list_each(process, &reply->processes)
        add_attached(table, find_traced(status, process->pid));
    table_column(table, TABLE_TEXT, NULL, "listens");
    list_each(process, &reply->processes)
        add_listens(table, process);
    table_column(table, TABLE_TEXT, NULL, "unit");
    list_each(process, &reply->processes)
        add_place(table, process);
    table_finish(table, stdout);
    if (list_any(each, &reply->processes, number_known(each->listens) && !each->markers.count))
        text_say("--http measures the requests of an HTTP server that has no markers");
    list_each(process, &reply->processes)
        if (process->refused) {
            putchar('\n');
            text_paragraph(stdout, "", "The Haskell code of %lld cannot be traced: %s",
                           (long long)process->pid, process->refused);
        }
}

static int run(const struct options *options)
{
    struct traceables *reply;
    struct status *status;
    struct daemon daemon;

    if (daemon_open(&daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    reply =
        daemon_read(&daemon, "Processes", json_pack("{s:b}", "listening", true), &traceables_shape);
    status = reply ? daemon_read(&daemon, "Status", NULL, &status_shape) : NULL;
    daemon_close(&daemon);
    if (!status) {
        reply_free(reply);
        return STATUS_FAILED;
    }
    if (options->format == RENDER_JSON)
        print_json(reply, status);
    else if (reply->processes.count > 0)
        print_table(reply, status);
    else
        text_say(
            "no process that you may see has markers or a known runtime, or listens on a socket");
    reply_free(status);
    reply_free(reply);
    return STATUS_DONE;
}

const struct command command_ps = {
    .name = "ps",
    .summary = "list the processes that can be traced",
    .description =
        "Lists the running processes that have markers or a known runtime, or that listen "
        "on a socket and so may suit --http, and whether each is attached. With no daemon running, "
        "a private one is started.",
    .options = OPTION(JSON),
    .run = run,
};
