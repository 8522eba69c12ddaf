#include <pwd.h>
#include <string.h>

#include "cli/command.h"
#include "link/daemon.h"
#include "render/parts.h"
#include "support/field.h"
#include "support/text.h"

static const json_t *find_traced(const json_t *status, json_int_t pid)
{
    const json_t *process;
    size_t i;

    json_array_foreach(json_object_get(status, "processes"), i, process)
        if (field_integer(process, "pid") == pid &&
            strcmp(field_text(process, "state"), "ended") != 0)
            return process;
    return NULL;
}

static void complete(json_t *process, const json_t *traced)
{
    static const char *const copied[] = {"state", "rule", "service"};
    const struct passwd *account = getpwuid((uid_t)field_integer(process, "uid"));
    json_t *user = account ? json_string(account->pw_name) : NULL;

    json_object_set_new(process, "user", user ? user : json_null());
    json_object_set_new(process, "attached", json_boolean(field_true(traced, "attached")));
    for (size_t i = 0; i < sizeof(copied) / sizeof(*copied); i++) {
        json_object_set_new(process, copied[i], json_null());
        field_copy(process, traced, copied[i]);
    }
}

static void add_markers(struct table *table, const json_t *process)
{
    const json_t *markers = json_object_get(process, "markers");
    const char *first = json_string_value(json_array_get(markers, 0));

    table_text(table, !first ? "none" : json_array_size(markers) > 1 ? "both" : first);
}

static void add_user(struct table *table, const json_t *process)
{
    if (field_present(process, "user"))
        table_text(table, field_text(process, "user"));
    else
        table_cell(table, "%lld", field_integer(process, "uid"));
}

static void add_place(struct table *table, const json_t *process)
{
    if (field_present(process, "container"))
        table_cell(table, "container %s", field_text(process, "container"));
    else
        table_text(table, field_present(process, "unit") ? field_text(process, "unit") : "-");
}

static void add_attached(struct table *table, const json_t *process)
{
    if (field_present(process, "rule"))
        table_cell(table, "rule %s", field_text(process, "rule"));
    else
        table_text(table, field_true(process, "attached") ? "yes" : "no");
}

static void print_table(const json_t *processes)
{
    static const struct {
        const char *title;
        void (*add)(struct table *table, const json_t *process);
    } columns[] = {{"markers", add_markers},
                   {"user", add_user},
                   {"attached", add_attached},
                   {"unit", add_place}};
    struct table *table = table_new();
    const json_t *process;
    size_t i;

    columns_processes(table, processes);
    for (size_t c = 0; c < sizeof(columns) / sizeof(*columns); c++) {
        table_column(table, TABLE_TEXT, NULL, columns[c].title);
        json_array_foreach(processes, i, process)
            columns[c].add(table, process);
    }
    table_finish(table, stdout);
    json_array_foreach(processes, i, process)
        if (field_present(process, "refused")) {
            putchar('\n');
            text_paragraph(stdout, "", "The Haskell code of %lld cannot be traced: %s",
                           field_integer(process, "pid"), field_text(process, "refused"));
        }
}

static int run(const struct options *options)
{
    json_t *reply, *status, *processes, *process;
    struct daemon daemon;
    size_t i;

    if (daemon_open(&daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    reply = daemon_call(&daemon, "Processes", NULL);
    status = reply ? daemon_call(&daemon, "Status", NULL) : NULL;
    daemon_close(&daemon);
    if (!status) {
        json_decref(reply);
        return STATUS_FAILED;
    }
    processes = json_object_get(reply, "processes");
    json_array_foreach(processes, i, process)
        complete(process, find_traced(status, field_integer(process, "pid")));
    if (options->format == RENDER_JSON)
        render_json(stdout, reply);
    else if (json_array_size(processes) > 0)
        print_table(processes);
    else
        text_say("no process that you may see has markers or a known runtime");
    json_decref(status);
    json_decref(reply);
    return STATUS_DONE;
}

const struct command command_ps = {
    .name = "ps",
    .summary = "list the processes that can be traced",
    .description = "Lists the running processes that have markers or a known runtime, and whether "
                   "each is attached. With no daemon running, a private one is started.",
    .options = OPTION(JSON),
    .run = run,
};
