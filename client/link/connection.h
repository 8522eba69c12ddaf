/* A Varlink client: one call at a time, each with a time limit. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "support/reader.h"

#define CONNECTION_TIMEOUT_SECONDS 60
#define CONNECTION_MAX_REPLY_BYTES (1UL << 30)

struct connection {
    int fd;
    int timeout_seconds;
    unsigned abandoned;              /* replies still due to calls that timed out */
    const struct unwanted *unwanted; /* what to leave out of replies; or NULL */
    char *buffer;
    size_t used, capacity;
    char error[64];     /* of the last call, without its interface; empty unless perfd refused */
    char message[2048]; /* why the last call failed */
};

/* Needs connection_close whatever it returns: 0 or a negative errno. */
int connection_open(struct connection *connection, const char *path, int timeout_seconds);
void connection_close(struct connection *connection);

/* Calls io.perfd.METHOD, consuming `parameters`, which may be NULL. The caller owns `*reply`;
 * `reply` may be NULL. Returns 0, -EREMOTEIO if perfd refused, -ETIMEDOUT, after which the
 * connection is still usable, or another negative errno, after which it is not. */
int connection_call(struct connection *connection, const char *method, json_t *parameters,
                    json_t **reply);

/* Whether the last call was refused with this error. */
bool connection_refused(const struct connection *connection, const char *error);
