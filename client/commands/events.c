#include "cli/command.h"
#include "link/daemon.h"
#include "support/field.h"
#include "support/text.h"

static void add_name(json_t *lists, const char *key, const json_t *event)
{
    const char *names = field_text(lists, key);

    json_object_set_new(
        lists, key, json_sprintf("%s%s%s", names, *names ? ", " : "", field_text(event, "name")));
}

static void print_events(const json_t *events)
{
    json_t *available = json_object(), *by_reason = json_object(), *value;
    const char *reason;
    size_t i;

    json_array_foreach(events, i, value)
        if (field_true(value, "available"))
            add_name(available, "names", value);
        else
            add_name(by_reason, field_text(value, "reason"), value);
    puts("Available here:");
    text_paragraph(stdout, "  ", "%s",
                   json_object_size(available) ? field_text(available, "names") : "none");
    json_object_foreach(by_reason, reason, value) {
        putchar('\n');
        text_paragraph(stdout, "", "Unavailable (%s):", reason);
        text_paragraph(stdout, "  ", "%s", field_text(by_reason, reason));
    }
    putchar('\n');
    text_paragraph(stdout, "",
                   "--events also takes raw codes such as r01c2, and this CPU's own event names. "
                   ":u or :k after a name counts only user or kernel mode.");
    json_decref(by_reason);
    json_decref(available);
}

static int run(const struct options *options)
{
    json_t *reply = daemon_ask(options->socket, DAEMON_OR_PRIVATE, "Events", NULL);

    if (!reply)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, reply);
    else
        print_events(json_object_get(reply, "events"));
    json_decref(reply);
    return STATUS_DONE;
}

const struct command command_events = {
    .name = "events",
    .summary = "list the counters, and why some do not count here",
    .description = "Lists the counters that --events takes, and why some do not count on this "
                   "host. With no daemon running, a private one is started.",
    .options = OPTION(JSON),
    .run = run,
};
