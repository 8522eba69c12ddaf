/* A Varlink client: one call at a time, each with a time limit. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "link/replies.h"

#define CONNECTION_TIMEOUT_SECONDS 60
#define CONNECTION_MAX_REPLY_BYTES (1UL << 30)
#define CONNECTION_MISMATCH "do the versions of perfd and perfctl match?"

struct connection {
    int fd;
    int timeout_seconds;
    unsigned abandoned; /* replies still due to calls that timed out */
    char *buffer;
    size_t used, capacity;
    int failure;        /* of the last call: 0, or a negative errno as connection_call returns it */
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

/* The same with the reply decoded, for reply_free. NULL is a failure, which is -EPROTO if the
 * reply has another shape. */
void *connection_read(struct connection *connection, const char *method, json_t *parameters,
                      const struct shape *shape);

/* Likewise for a method that returns a report, which lives in the region. */
struct report *connection_read_report(struct connection *connection, const char *method,
                                      json_t *parameters, struct region *region);

/* Whether the last call was refused with this error. */
bool connection_refused(const struct connection *connection, const char *error);
