#include <string.h>

#include "cli/command.h"
#include "link/daemon.h"
#include "support/text.h"

struct counter {
    const char *name;
    bool available;
    const char *reason; /* or NULL */
    RECORD;
};

struct counters {
    struct LIST_OF(struct counter) events;
    RECORD;
};

/* clang-format off */
#define TYPE struct counter
static const struct shape counter_shape = SHAPE(
    REQUIRED(name, AS_TEXT), REQUIRED(available, AS_BOOL), MEMBER(reason, AS_TEXT));
#undef TYPE

#define TYPE struct counters
static const struct shape counters_shape = SHAPE(
    REQUIRED(events, AS_LIST, &counter_shape));
#undef TYPE
/* clang-format on */

static bool are_alike(const struct counter *one, const struct counter *other)
{
    return one->available == other->available &&
           (one->available || strcmp(one->reason ?: "", other->reason ?: "") == 0);
}

static void print_alike(const struct counters *reply, const struct counter *model)
{
    struct region region = {0};
    const char *names = NULL;

    list_each(event, &reply->events)
        if (are_alike(event, model))
            names = names ? region_format(&region, "%s, %s", names, event->name) : event->name;
    text_paragraph(stdout, "  ", "%s", names ?: "none");
    region_free(&region);
}

static void print_events(const struct counters *reply)
{
    puts("Available here:");
    print_alike(reply, &(struct counter){.available = true});
    list_each(event, &reply->events) {
        struct counter **first = reply->events.items;

        while (!are_alike(*first, event))
            first++;
        if (event->available || *first != event)
            continue;
        putchar('\n');
        text_paragraph(stdout, "", "Unavailable (%s):", event->reason ?: "");
        print_alike(reply, event);
    }
    putchar('\n');
    text_paragraph(stdout, "",
                   "--events also takes raw codes such as r01c2, and this CPU's own event names. "
                   ":u or :k after a name counts only user or kernel mode.");
}

static int run(const struct options *options)
{
    struct counters *reply =
        daemon_ask(options->socket, DAEMON_OR_PRIVATE, "Events", &counters_shape);

    if (!reply)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, reply->source);
    else
        print_events(reply);
    reply_free(reply);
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
