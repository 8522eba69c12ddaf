#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "lib/memory.h"
#include "link/daemon.h"
#include "support/text.h"

#define MAX_NAME_WIDTH 24

struct check {
    const char *name, *state, *detail;
    const char *cure; /* or NULL */
    RECORD;
};

struct checks {
    struct LIST_OF(struct check) checks;
    RECORD;
};

/* clang-format off */
#define TYPE struct check
static const struct shape check_shape = SHAPE(
    REQUIRED(name, AS_TEXT), REQUIRED(state, AS_TEXT), REQUIRED(detail, AS_TEXT),
    MEMBER(cure, AS_TEXT));
#undef TYPE

#define TYPE struct checks
static const struct shape checks_shape = SHAPE(
    REQUIRED(checks, AS_LIST, &check_shape));
#undef TYPE
/* clang-format on */

static void print_checks(const struct checks *reply)
{
    int width = 0;

    list_each(check, &reply->checks) {
        int length = (int)strnlen(check->name, MAX_NAME_WIDTH);

        if (length > width)
            width = length;
    }
    list_each(check, &reply->checks) {
        char *raw = memory_format("%-7.7s  %-*.*s  ", check->state, width, width, check->name);
        char *lead = text_escape(raw);

        text_paragraph(stdout, lead, "%s", check->detail);
        memset(raw, ' ', strlen(raw));
        if (check->cure)
            text_paragraph(stdout, raw, "Cure: %s", check->cure);
        free(lead);
        free(raw);
    }
}

static int run(const struct options *options)
{
    struct daemon daemon;
    int error = daemon_open(&daemon, options->socket, DAEMON_OPTIONAL);
    /* A daemon that cannot be reached is a failure, but the host can be checked all the same. */
    int status = error && error != -ENOENT ? STATUS_FAILED : STATUS_DONE;
    struct checks *reply =
        error ? private_doctor(&checks_shape) : daemon_read(&daemon, "Doctor", NULL, &checks_shape);

    if (!error)
        daemon_close(&daemon);
    if (!reply)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, reply->source);
    else
        print_checks(reply);
    list_each(check, &reply->checks)
        if (strcmp(check->state, "failed") == 0)
            status = STATUS_FAILED;
    reply_free(reply);
    return status;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "check what this host lacks, and say how to mend it",
    .description = "Checks what tracing needs of this host, and gives the cure for what is "
                   "missing. With no daemon running, it checks with your own privileges. Exits "
                   "with 1 if a check failed.",
    .options = OPTION(JSON),
    .run = run,
};
