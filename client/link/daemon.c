#include "link/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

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

void *daemon_read(struct daemon *daemon, const char *method, json_t *parameters,
                  const struct shape *shape)
{
    void *reply = connection_read(&daemon->connection, method, parameters, shape);

    if (!reply)
        text_say("%s", daemon->connection.message);
    return reply;
}

void *daemon_ask(const char *socket, enum daemon_fallback fallback, const char *method,
                 const struct shape *shape)
{
    struct daemon daemon;
    void *reply;

    if (daemon_open(&daemon, socket, fallback) < 0)
        return NULL;
    reply = daemon_read(&daemon, method, NULL, shape);
    daemon_close(&daemon);
    return reply;
}
