#include <string.h>

#include "cli/command.h"
#include "link/daemon.h"
#include "link/replies.h"
#include "render/parts.h"
#include "support/moment.h"
#include "support/text.h"

static const char *state_of(const struct process *process)
{
    if (strcmp(process->state, "tracing") != 0)
        return process->state;
    return process->attached ? "attached" : "measuring";
}

static void print_table(const struct status *status)
{
    struct table *table = table_new();

    columns_processes(table, &status->processes);
    table_column(table, TABLE_TEXT, NULL, "state");
    list_each(process, &status->processes)
        table_text(table, state_of(process));
    table_column(table, TABLE_TEXT, NULL, "detail");
    list_each(process, &status->processes)
        table_text(table, process->without.count ? "less" : "full");
    table_column(table, TABLE_NUMBER, NULL, "traced");
    list_each(process, &status->processes)
        table_text(table, units_time((double)process->traced_ns).text);
    table_column(table, TABLE_NUMBER, NULL, "markers");
    list_each(process, &status->processes)
        table_text(table, units_exact(process->markers).text);
    table_column(table, TABLE_NUMBER, NULL, "lost");
    list_each(process, &status->processes)
        table_text(table, units_exact(process->lost).text);
    table_column(table, TABLE_NUMBER, NULL, "coverage");
    list_each(process, &status->processes)
        table_text(table, units_share(number_get(process->coverage)).text);
    table_column(table, TABLE_NUMBER, NULL, "overhead");
    list_each(process, &status->processes)
        table_text(table, units_overhead(number_get(process->overhead)).text);
    table_finish(table, stdout);
}

static void print_attach(const struct process *process)
{
    if (process->rule && process->service)
        text_paragraph(stdout, "  ", "Attached by rule %s, as service %s.", process->rule,
                       process->service);
    else if (process->service)
        text_paragraph(stdout, "  ", "Attached on request, as service %s.", process->service);
    if (number_known(process->max_overhead))
        text_paragraph(stdout, "  ", "The overhead is limited to %g%%.",
                       number_get(process->max_overhead));
}

static void print_detail(struct region *region, const struct process *process)
{
    const char *reason = process->without_reason ?: "", *classes = "";

    list_each(name, &process->without)
        classes = region_format(region, "%s%s%s", classes, *classes ? ", " : "", name->text);
    if (*classes && strcmp(process->state, "ended") != 0)
        text_paragraph(
            stdout, "  ", "Not probed now: %s. %s", classes,
            strcmp(reason, "limit") == 0
                ? "They cost more than the limit allows, and are tried again from time to time."
            : strcmp(reason, "debugger") == 0 ? "They return once the debugger has left."
                                              : "No command that traces the process needs them.");
}

static void print_probes(const struct process *process)
{
    long long probes = process->probes;
    long long stepped = process->stepped_probes;

    if (probes)
        text_paragraph(stdout, "  ", "%lld probe%s, and a ring of %s.", probes, text_plural(probes),
                       units_bytes((double)process->ring_bytes).text);
    if (stepped)
        text_paragraph(stdout, "  ",
                       "%lld probe%s single-stepped by the kernel, which costs many times more.",
                       stepped, stepped == 1 ? " is" : "s are");
}

static void print_particulars(const struct process *process)
{
    struct region region = {0};
    struct report *remarks = process_as_report(&region, process);
    const char *events = "";

    list_each(event, &process->events)
        events = region_format(&region, "%s%s%s", events, *events ? ", " : "", event->text);
    putchar('\n');
    text_paragraph(stdout, "", "%lld %s", (long long)process->pid, process->exe);
    text_paragraph(stdout, "  ", "Events: %s.", events);
    print_attach(process);
    print_detail(&region, process);
    print_probes(process);
    /* The table has it. */
    remarks->coverage = (struct number){0};
    remarks_print_common(stdout, "  ", remarks);
    region_free(&region);
}

static void print_history(const struct history_state *history)
{
    if (strcmp(history->state, "stopped") == 0 && history->reason)
        text_paragraph(stdout, "", "The history has stopped: %s. Reloading perfd tries again.",
                       history->reason);
    else if (strcmp(history->state, "kept") == 0 && number_known(history->oldest_unix_ns))
        text_paragraph(stdout, "", "The history goes back to %s, in %s of at most %s.",
                       moment_text(number_or_zero(history->oldest_unix_ns)).text,
                       units_bytes((double)history->bytes).text,
                       units_bytes((double)history->max_bytes).text);
}

static void print_status(const struct status *status)
{
    text_paragraph(stdout, "", "perfd %s (pid %lld), up %s, %s of memory, %lld client%s",
                   status->version, (long long)status->pid,
                   units_time((double)status->uptime_ns).text,
                   units_bytes((double)status->rss_bytes).text, (long long)status->clients,
                   text_plural(status->clients));
    print_history(&status->history);
    putchar('\n');
    if (status->processes.count == 0)
        puts("No process is traced.");
    else
        print_table(status);
    list_each(process, &status->processes)
        print_particulars(process);
}

static int run(const struct options *options)
{
    struct status *status = daemon_ask(options->socket, DAEMON_REQUIRED, "Status", &status_shape);

    if (!status)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, status->source);
    else
        print_status(status);
    reply_free(status);
    return STATUS_DONE;
}

const struct command command_status = {
    .name = "status",
    .summary = "show the daemon's health and the processes that it traces",
    .description = "Shows the daemon's health and the processes that it traces.",
    .options = OPTION(JSON),
    .run = run,
};
