/* The daemon that a command talks to: the one on the socket, or a private one. */
#pragma once

#include "link/connection.h"
#include "link/private.h"

enum daemon_fallback {
    DAEMON_REQUIRED,
    DAEMON_OR_PRIVATE,
    DAEMON_OPTIONAL
};

struct daemon {
    struct connection connection;
    struct private_daemon own;
};

/* `given`, or if that is NULL $PERFD_SOCKET or the default. */
const char *daemon_socket(const char *given);

/* Connects to daemon_socket(socket). On failure it says why and leaves nothing to close.
 * With DAEMON_OPTIONAL, no daemon is a silent -ENOENT. */
int daemon_open(struct daemon *daemon, const char *socket, enum daemon_fallback fallback);
void daemon_close(struct daemon *daemon);

/* As connection_read, but says why it fails. */
void *daemon_read(struct daemon *daemon, const char *method, json_t *parameters,
                  const struct shape *shape);

/* Opens, calls daemon_read with no parameters, and closes. */
void *daemon_ask(const char *socket, enum daemon_fallback fallback, const char *method,
                 const struct shape *shape);
