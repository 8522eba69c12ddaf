#include "link/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "support/field.h"
#include "support/text.h"

const char *daemon_socket(const char *given)
{
    const char *inherited = getenv("PERFD_SOCKET");

    if (given)
        return given;
    return inherited && *inherited ? inherited : PERFD_DEFAULT_SOCKET;
}

static bool is_absent(int error)
{
    return error == -ENOENT || error == -ECONNREFUSED;
}

static void explain(const char *path, int error)
{
    if (is_absent(error))
        text_say("no daemon runs on %s; start it with 'systemctl start perfd' or, as root, "
                 "'perfd%s%s', or use 'perfctl "
                 "windows' or 'perfctl run', which start their own",
                 path, strcmp(path, PERFD_DEFAULT_SOCKET) != 0 ? " --socket " : "",
                 strcmp(path, PERFD_DEFAULT_SOCKET) != 0 ? path : "");
    else if (error == -EACCES || error == -EPERM)
        text_say("not permitted to use %s; run as root, or join the group perfd", path);
    else
        text_say("cannot connect to %s: %s", path, strerror(-error));
}

int daemon_open(struct daemon *daemon, const char *socket, enum daemon_fallback fallback)
{
    const char *path = daemon_socket(socket);
    int error;

    *daemon = (struct daemon){0};
    error = connection_open(&daemon->connection, path, CONNECTION_TIMEOUT_SECONDS);
    if (is_absent(error) && fallback == DAEMON_OPTIONAL) {
        error = -ENOENT;
    } else if (is_absent(error) && fallback == DAEMON_OR_PRIVATE) {
        connection_close(&daemon->connection);
        error = private_start(&daemon->own);
        if (!error && (error = connection_open(&daemon->connection, daemon->own.socket,
                                               CONNECTION_TIMEOUT_SECONDS)))
            text_say("cannot connect to the private perfd: %s", strerror(-error));
    } else if (error) {
        explain(path, error);
    }
    if (error)
        daemon_close(daemon);
    return error;
}

void daemon_close(struct daemon *daemon)
{
    connection_close(&daemon->connection);
    private_stop(&daemon->own);
}

json_t *daemon_call(struct daemon *daemon, const char *method, json_t *parameters)
{
    json_t *reply = NULL;

    if (connection_call(&daemon->connection, method, parameters, &reply) < 0)
        text_say("%s", daemon->connection.message);
    return reply;
}

json_t *daemon_ask(const char *socket, enum daemon_fallback fallback, const char *method,
                   json_t *parameters)
{
    struct daemon daemon;
    json_t *reply;

    if (daemon_open(&daemon, socket, fallback) < 0) {
        json_decref(parameters);
        return NULL;
    }
    reply = daemon_call(&daemon, method, parameters);
    daemon_close(&daemon);
    return reply;
}

int daemon_report(struct daemon *daemon, const char *method, const char *key, json_int_t value,
                  json_t **report)
{
    json_t *reply = NULL;
    int error;

    daemon->connection.unwanted = reader_histograms;
    error = connection_call(&daemon->connection, method, json_pack("{s:I}", key, value), &reply);
    daemon->connection.unwanted = NULL;
    if (!error)
        *report = json_incref(field_object(reply, "report"));
    json_decref(reply);
    return error;
}
