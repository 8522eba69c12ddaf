#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "link/daemon.h"
#include "render/parts.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/moment.h"
#include "support/text.h"

static const char *state_of(const json_t *process)
{
    const char *state = field_text(process, "state");

    if (strcmp(state, "tracing") != 0)
        return state;
    return field_true(process, "attached") ? "attached" : "measuring";
}

static void print_table(const json_t *processes)
{
    static const char *const counts[] = {"markers", "lost"};
    static const char *const shares[] = {"coverage", "overhead"};
    struct table *table = table_new();
    const json_t *process;
    size_t i;

    columns_processes(table, processes);
    table_column(table, TABLE_TEXT, NULL, "state");
    json_array_foreach(processes, i, process)
        table_text(table, state_of(process));
    table_column(table, TABLE_NUMBER, NULL, "traced");
    json_array_foreach(processes, i, process)
        table_text(table, units_time(field_number(process, "traced_ns")).text);
    for (size_t c = 0; c < sizeof(counts) / sizeof(*counts); c++) {
        table_column(table, TABLE_NUMBER, NULL, counts[c]);
        json_array_foreach(processes, i, process)
            table_text(table, units_exact(field_integer(process, counts[c])).text);
    }
    for (size_t c = 0; c < sizeof(shares) / sizeof(*shares); c++) {
        table_column(table, TABLE_NUMBER, NULL, shares[c]);
        json_array_foreach(processes, i, process)
            table_text(table, columns_share(process, shares[c]).text);
    }
    table_finish(table, stdout);
}

static void print_attach(const json_t *process)
{
    if (field_present(process, "rule"))
        text_paragraph(stdout, "  ", "Attached by rule %s, as service %s.",
                       field_text(process, "rule"), field_text(process, "service"));
    else if (field_present(process, "service"))
        text_paragraph(stdout, "  ", "Attached on request, as service %s.",
                       field_text(process, "service"));
    if (field_present(process, "max_overhead"))
        text_paragraph(stdout, "  ", "The overhead is limited to %g%%.",
                       field_number(process, "max_overhead"));
}

static void print_probes(const json_t *process)
{
    json_int_t probes = field_integer(process, "probes");
    json_int_t stepped = field_integer(process, "stepped_probes");

    if (probes)
        text_paragraph(stdout, "  ", "%lld probe%s, and a ring of %s.", probes, text_plural(probes),
                       units_bytes(field_number(process, "ring_bytes")).text);
    if (stepped)
        text_paragraph(stdout, "  ",
                       "%lld probe%s single-stepped by the kernel, which costs many times more.",
                       stepped, stepped == 1 ? " is" : "s are");
}

static void print_particulars(json_t *process)
{
    char *events = NULL;
    size_t size = 0, i;
    FILE *list = memory_checked(open_memstream(&events, &size));
    const json_t *event;

    json_array_foreach(json_object_get(process, "events"), i, event)
        fprintf(list, "%s%s", i ? ", " : "", json_is_string(event) ? json_string_value(event) : "");
    fclose(list);
    putchar('\n');
    text_paragraph(stdout, "", "%lld %s", field_integer(process, "pid"),
                   field_text(process, "exe"));
    text_paragraph(stdout, "  ", "Events: %s%s.", size ? events : "none",
                   field_true(process, "whole_process") ? "; with --whole-process" : "");
    print_attach(process);
    print_probes(process);
    /* The table has it. */
    json_object_del(process, "coverage");
    remarks_print_common(stdout, "  ", process);
    free(events);
}

static void print_history(const json_t *history)
{
    const char *state = field_text(history, "state");

    if (strcmp(state, "stopped") == 0)
        text_paragraph(stdout, "", "The history has stopped: %s. Reloading perfd tries again.",
                       field_text(history, "reason"));
    else if (strcmp(state, "kept") == 0 && field_present(history, "oldest_unix_ns"))
        text_paragraph(stdout, "", "The history goes back to %s, in %s of at most %s.",
                       moment_text(field_integer(history, "oldest_unix_ns")).text,
                       units_bytes(field_number(history, "bytes")).text,
                       units_bytes(field_number(history, "max_bytes")).text);
}

static void print_status(const json_t *status)
{
    json_t *processes = json_object_get(status, "processes"), *process;
    json_int_t clients = field_integer(status, "clients");
    size_t i;

    text_paragraph(stdout, "", "perfd %s (pid %lld), up %s, %s of memory, %lld client%s",
                   field_text(status, "version"), field_integer(status, "pid"),
                   units_time(field_number(status, "uptime_ns")).text,
                   units_bytes(field_number(status, "rss_bytes")).text, clients,
                   text_plural(clients));
    print_history(json_object_get(status, "history"));
    putchar('\n');
    if (json_array_size(processes) == 0)
        puts("No process is traced.");
    else
        print_table(processes);
    json_array_foreach(processes, i, process)
        print_particulars(process);
}

static int run(const struct options *options)
{
    json_t *status = daemon_ask(options->socket, DAEMON_REQUIRED, "Status", NULL);

    if (!status)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, status);
    else
        print_status(status);
    json_decref(status);
    return STATUS_DONE;
}

const struct command command_status = {
    .name = "status",
    .summary = "show the daemon's health and the processes that it traces",
    .description = "Shows the daemon's health and the processes that it traces.",
    .options = OPTION(JSON),
    .run = run,
};
