/* A Varlink server: JSON objects that end in a NUL byte, answered in order. It never blocks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

#include "api/backlog.h"
#include "lib/writer.h"

#define CONNECTIONS_MAX 512
#define USER_CONNECTIONS_MAX 32 /* of one user other than root */
#define ROOT_CONNECTIONS 64     /* are kept for root */
#define REQUEST_BYTES_MAX 65536

struct server;
struct connection;

/* A connection has one call at a time. It outlives its peer until that call is answered. */
struct call {
    struct connection *connection;
    const char *method;
    json_t *parameters; /* always an object */
    int socket_fd;
    void *client; /* the handler's own, kept for the life of the connection */
};

struct server_handler {
    void *context;
    /* Must lead to one call_reply, call_error or failed call_take_turn, now or later. */
    void (*call)(void *context, struct call *call);
    void (*hang_up)(void *client);
};

/* Takes `listen_fd`. Returns 0 or a negative errno; free it in either case. */
int server_new(sd_event *loop, int listen_fd, const struct server_handler *handler,
               struct server **result);

/* Accepts no more, and hangs up on everyone as soon as their calls are answered. */
void server_stop(struct server *server);
void server_free(struct server *server);

unsigned server_connections(const struct server *server);

/*
 * To be asked just before a reply that can be large is made. On false, leave the call alone: it
 * will be handled anew in its turn, so it must have changed nothing yet.
 */
bool call_take_turn(struct call *call);

/* Write the reply's parameters to the result, then call call_reply. */
struct writer *call_begin_reply(struct call *call);
void call_reply(struct call *call);

/* An error with one parameter, a text. */
void call_error(struct call *call, const char *error, const char *key, const char *text);
