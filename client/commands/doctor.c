#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "link/daemon.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define MAX_NAME_WIDTH 24

static void print_checks(const json_t *checks)
{
    const json_t *check;
    int width = 0;
    size_t i;

    json_array_foreach(checks, i, check) {
        int length = (int)strnlen(field_text(check, "name"), MAX_NAME_WIDTH);

        if (length > width)
            width = length;
    }
    json_array_foreach(checks, i, check) {
        char *raw = memory_format("%-7.7s  %-*.*s  ", field_text(check, "state"), width, width,
                                  field_text(check, "name"));
        char *lead = text_escape(raw);

        text_paragraph(stdout, lead, "%s", field_text(check, "detail"));
        memset(raw, ' ', strlen(raw));
        if (*field_text(check, "cure"))
            text_paragraph(stdout, raw, "Cure: %s", field_text(check, "cure"));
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
    json_t *reply = error ? private_doctor() : daemon_call(&daemon, "Doctor", NULL);
    const json_t *checks = json_object_get(reply, "checks"), *check;
    size_t i;

    if (!error)
        daemon_close(&daemon);
    if (!reply)
        return STATUS_FAILED;
    if (options->format == RENDER_JSON)
        render_json(stdout, reply);
    else
        print_checks(checks);
    json_array_foreach(checks, i, check)
        if (strcmp(field_text(check, "state"), "failed") == 0)
            status = STATUS_FAILED;
    json_decref(reply);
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
