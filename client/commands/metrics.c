#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "export/http.h"
#include "export/prometheus.h"
#include "lib/memory.h"
#include "link/daemon.h"
#include "support/text.h"

/* Below the 10 s for which Prometheus waits by default, so that it sees the 503. */
#define SCRAPE_TIMEOUT_SECONDS 5

struct exporter {
    const char *socket;
    char *trouble; /* of the last scrape, or NULL */
};

/* Returns the reply, or NULL and in `*trouble`, which the caller frees, why. */
static struct services *fetch_services(const char *socket, char **trouble)
{
    struct connection connection;
    int error = connection_open(&connection, socket, SCRAPE_TIMEOUT_SECONDS);
    struct services *reply = NULL;

    if (error)
        *trouble = memory_format("cannot connect to perfd on %s: %s", socket, strerror(-error));
    else if (!(reply = connection_read(&connection, "Services", NULL, &services_shape)))
        *trouble = memory_copy_text(connection.message);
    connection_close(&connection);
    return reply;
}

/* Logs changes only, so that an outage is two lines however often it is scraped. */
static bool write_page(FILE *out, void *context)
{
    struct exporter *exporter = context;
    char *trouble = NULL;
    struct services *reply = fetch_services(exporter->socket, &trouble);

    if (reply)
        prometheus_print(out, reply);
    reply_free(reply);
    if (trouble && (!exporter->trouble || strcmp(trouble, exporter->trouble) != 0))
        text_say("%s", trouble);
    else if (!trouble && exporter->trouble)
        text_say("perfd answers again");
    free(exporter->trouble);
    exporter->trouble = trouble;
    if (trouble)
        fprintf(out, "%s\n", trouble);
    return !trouble;
}

static void stop(int signal_number)
{
    (void)signal_number;
    _exit(STATUS_DONE);
}

static int serve(const struct options *options)
{
    struct exporter exporter = {.socket = daemon_socket(options->socket)};

    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    signal(SIGPIPE, SIG_IGN);
    http_serve(&options->listen, write_page, &exporter);
    free(exporter.trouble);
    return STATUS_FAILED;
}

static int run(const struct options *options)
{
    struct services *reply;

    if (options->given & OPTION(LISTEN))
        return serve(options);
    reply = daemon_ask(options->socket, DAEMON_REQUIRED, "Services", &services_shape);
    if (!reply)
        return STATUS_FAILED;
    prometheus_print(stdout, reply);
    reply_free(reply);
    return STATUS_DONE;
}

const struct command command_metrics = {
    .name = "metrics",
    .summary = "print or serve the figures of all services for Prometheus",
    .description = "Prints the figures of all processes that are or were attached, by service and "
                   "tag, in Prometheus' text format. With --listen it serves them at /metrics "
                   "until SIGINT or SIGTERM, and answers 503 while perfd is away.",
    .options = OPTION(LISTEN),
    .run = run,
};
