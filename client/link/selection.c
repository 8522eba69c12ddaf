#include "link/selection.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "support/text.h"

/* What the kernel keeps of a name. */
#define COMM_BYTES 15

static bool unit_fits(const char *typed, const char *unit)
{
    size_t length = strlen(typed);

    return strncmp(unit, typed, length) == 0 &&
           (!unit[length] || strcmp(unit + length, ".service") == 0);
}

/* The cut may split a character, whose bytes perfd then spells out as text_escape does. */
static bool comm_fits(const char *typed, const char *comm)
{
    struct region region = {0};
    const char *cut = region_format(&region, "%.*s", COMM_BYTES, typed);
    bool same = strcmp(text_escape_in(&region, cut), text_escape_in(&region, comm)) == 0;

    region_free(&region);
    return same;
}

static bool fits(const struct selector *selector, const char *unit, const char *comm)
{
    return selector->unit ? unit_fits(selector->unit, unit ?: "") : comm_fits(selector->comm, comm);
}

bool selection_fits(const struct selector *selector, const struct process *process)
{
    /* As in the history, a unit may name the service of a rule. */
    return fits(selector, process->unit, process->comm) ||
           (selector->unit && process->rule && process->service &&
            strcmp(selector->unit, process->service) == 0);
}

bool selection_is_superseded(const struct status *status, const struct process *process)
{
    const struct process *newest = process;

    list_each(other, &status->processes)
        newest = other->pid == process->pid ? other : newest;
    return newest != process;
}

static struct selection *make_room(size_t count)
{
    return memory_zeroed(1, sizeof(struct selection) + count * sizeof(struct match));
}

static struct match *add(struct selection *selection, int64_t pid, const char *comm)
{
    struct match *match = &selection->items[selection->count++];

    match->pid = (pid_t)pid;
    snprintf(match->comm, sizeof(match->comm), "%s", comm);
    return match;
}

struct selection *selection_of_pid(pid_t pid)
{
    struct selection *selection = make_room(1);

    add(selection, pid, "");
    return selection;
}

static void say_none(const struct selector *selector, const char *subject, const char *hint)
{
    text_say("no %s %s '%s'; %s", subject, selector->unit ? "is in the unit" : "has the name",
             selector->unit ? selector->unit : selector->comm, hint);
}

struct selection *selection_attached(struct daemon *daemon, const struct selector *selector)
{
    struct status *status = daemon_read(daemon, "Status", NULL, &status_shape);
    struct selection *selection;

    if (!status)
        return NULL;
    selection = make_room(status->processes.count);
    list_each(process, &status->processes) {
        if (process->attached && selection_fits(selector, process)) {
            struct match *match = add(selection, process->pid, process->comm);

            match->ended = process_has_ended(process);
            match->superseded = selection_is_superseded(status, process);
        }
    }
    reply_free(status);
    return selection;
}

/* With a `hint`, that there is none is a failure. */
static struct selection *select_running(struct daemon *daemon, const struct selector *selector,
                                        bool any_program, const char *hint)
{
    struct traceables *reply = daemon_read(
        daemon, "Processes", json_pack("{s:b}", "any_program", any_program), &traceables_shape);
    struct selection *selection;

    if (!reply)
        return NULL;
    selection = make_room(reply->processes.count);
    list_each(process, &reply->processes)
        if (fits(selector, process->unit, process->comm))
            add(selection, process->pid, process->comm);
    reply_free(reply);
    if (selection->count > 0 || !hint)
        return selection;
    say_none(selector, "process that you can trace", hint);
    free(selection);
    return NULL;
}

struct selection *selection_running(struct daemon *daemon, const struct selector *selector,
                                    bool required)
{
    return select_running(daemon, selector, selector->any_program,
                          required ? "'perfctl ps' lists those with markers, and those for --http"
                                   : NULL);
}

struct selection *selection_to_measure(struct daemon *daemon, const struct selector *selector)
{
    struct selection *selection = selection_attached(daemon, selector);
    size_t running = 0;

    if (!selection)
        return NULL;
    for (size_t i = 0; i < selection->count; i++)
        if (!selection->items[i].ended)
            selection->items[running++] = selection->items[i];
    selection->count = running;
    if (running > 0)
        return selection;
    free(selection);
    return selection_running(daemon, selector, true);
}

struct selection *selection_any(struct daemon *daemon, const struct selector *selector)
{
    return select_running(daemon, selector, true, "check with ps or pgrep");
}

void selection_say_none_attached(const struct selector *selector)
{
    say_none(selector, "attached process", "'perfctl status' lists what is attached");
}
