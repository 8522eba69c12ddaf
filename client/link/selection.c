#include "link/selection.h"

#include <stdlib.h>
#include <string.h>

#include "support/field.h"
#include "support/memory.h"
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
    char *cut = memory_format("%.*s", COMM_BYTES, typed);
    char *wanted = text_escape(cut), *name = text_escape(comm);
    bool fits = strcmp(wanted, name) == 0;

    free(name);
    free(wanted);
    free(cut);
    return fits;
}

bool selection_fits(const struct selector *selector, const json_t *process)
{
    if (!selector->unit)
        return comm_fits(selector->comm, field_text(process, "comm"));
    /* As in the history, it may name the service of a rule. */
    return unit_fits(selector->unit, field_text(process, "unit")) ||
           (field_present(process, "rule") &&
            strcmp(selector->unit, field_text(process, "service")) == 0);
}

static void mark_superseded(const json_t *processes)
{
    json_t *seen = json_object();

    for (size_t i = json_array_size(processes); i-- > 0;) {
        json_t *process = json_array_get(processes, i);
        char pid[24];

        snprintf(pid, sizeof(pid), "%lld", field_integer(process, "pid"));
        json_object_set_new(process, SELECTION_SUPERSEDED, json_boolean(field_true(seen, pid)));
        json_object_set_new(seen, pid, json_true());
    }
    json_decref(seen);
}

static json_t *select_from(struct daemon *daemon, const char *method, json_t *parameters,
                           const struct selector *selector, bool only_attached)
{
    json_t *reply = daemon_call(daemon, method, parameters), *matches = reply ? json_array() : NULL;
    json_t *process;
    size_t i;

    mark_superseded(json_object_get(reply, "processes"));
    json_array_foreach(json_object_get(reply, "processes"), i, process)
        if (selection_fits(selector, process) &&
            (!only_attached || field_true(process, "attached")))
            json_array_append(matches, process);
    json_decref(reply);
    return matches;
}

static void say_none(const struct selector *selector, const char *subject, const char *hint)
{
    text_say("no %s %s '%s'; %s", subject, selector->unit ? "is in the unit" : "has the name",
             selector->unit ? selector->unit : selector->comm, hint);
}

json_t *selection_attached(struct daemon *daemon, const struct selector *selector)
{
    return select_from(daemon, "Status", NULL, selector, true);
}

json_t *selection_running(struct daemon *daemon, const struct selector *selector, bool required)
{
    json_t *matches = select_from(daemon, "Processes", NULL, selector, false);

    if (!matches || !required || json_array_size(matches) > 0)
        return matches;
    say_none(selector, "process that you can trace", "'perfctl ps' lists those with markers");
    json_decref(matches);
    return NULL;
}

json_t *selection_any(struct daemon *daemon, const struct selector *selector)
{
    json_t *matches =
        select_from(daemon, "Processes", json_pack("{s:b}", "any_program", true), selector, false);

    if (!matches || json_array_size(matches) > 0)
        return matches;
    say_none(selector, "process that you can trace", "check with ps or pgrep");
    json_decref(matches);
    return NULL;
}

void selection_say_none_attached(const struct selector *selector)
{
    say_none(selector, "attached process", "'perfctl status' lists what is attached");
}
