#include "link/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <perfd/version.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "support/tree.h"

int connection_open(struct connection *connection, const char *path, int timeout_seconds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval limit = {.tv_sec = timeout_seconds};

    *connection = (struct connection){.fd = -1, .timeout_seconds = timeout_seconds};
    if (strlen(path) >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* The send timeout also bounds connect, which blocks while the backlog is full. */
    if (connection->fd < 0 ||
        setsockopt(connection->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
        connect(connection->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == EAGAIN ? -ETIMEDOUT : -errno;
    return 0;
}

void connection_close(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    free(connection->buffer);
    connection->fd = -1;
    connection->buffer = NULL;
    connection->used = connection->capacity = 0;
}

/* Takes the parameters, which may be NULL. The caller frees the text. */
static char *spell_request(const char *method, json_t *parameters)
{
    static const char *const packing[] = {"Windows", "Slow",     "History",
                                          "Totals",  "Services", "Timeline"};
    json_t *request = json_pack("{s:s+,s:o}", "method", PERFD_INTERFACE ".", method, "parameters",
                                parameters ? parameters : json_object());
    char *text;

    for (size_t i = 0; i < ARRAY_LENGTH(packing); i++)
        if (strcmp(method, packing[i]) == 0)
            json_object_set_new(json_object_get(request, "parameters"), "packed", json_true());
    text = memory_checked(json_dumps(request, JSON_COMPACT));
    json_decref(request);
    return text;
}

static int send_request(struct connection *connection, const char *method, json_t *parameters)
{
    char *text = spell_request(method, parameters);
    size_t size = strlen(text) + 1;
    int error = 0;

    for (size_t done = 0; done < size && !error;) {
        ssize_t sent = send(connection->fd, text + done, size - done, MSG_NOSIGNAL);

        if (sent >= 0)
            done += sent;
        else if (errno != EINTR)
            error = -errno;
    }
    free(text);
    return error;
}

static int receive_more(struct connection *connection, int64_t deadline_ns)
{
    struct pollfd readable = {.fd = connection->fd, .events = POLLIN};
    struct timespec left = clock_left(deadline_ns);
    int ready = ppoll(&readable, 1, &left, NULL);
    ssize_t size;

    if (ready == 0)
        return -ETIMEDOUT;
    if (ready < 0)
        return errno == EINTR ? 0 : -errno;
    if (connection->used == connection->capacity) {
        if (connection->capacity >= CONNECTION_MAX_REPLY_BYTES)
            return -EMSGSIZE;
        connection->capacity = connection->capacity ? connection->capacity * 2 : 1 << 16;
        connection->buffer = memory_resize(connection->buffer, connection->capacity, 1);
    }
    size = recv(connection->fd, connection->buffer + connection->used,
                connection->capacity - connection->used, MSG_DONTWAIT);
    if (size < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : -errno;
    connection->used += size;
    return size ? 0 : -ECONNRESET;
}

static int receive_message(struct connection *connection, int64_t deadline_ns,
                           struct region *region, json_t **message)
{
    size_t scanned = 0, size;

    while (scanned == connection->used ||
           !memchr(connection->buffer + scanned, '\0', connection->used - scanned)) {
        int error;

        scanned = connection->used;
        error = receive_more(connection, deadline_ns);
        if (error)
            return error;
    }
    size = strlen(connection->buffer);
    tree_begin(region);
    *message = json_loadb(connection->buffer, size, JSON_ALLOW_NUL, NULL);
    tree_end();
    connection->used -= size + 1;
    memmove(connection->buffer, connection->buffer + size + 1, connection->used);
    return json_is_object(*message) ? 0 : -EBADMSG;
}

static void describe_failure(struct connection *connection, int error)
{
    char *message = connection->message;
    size_t size = sizeof(connection->message);

    if (error == -ETIMEDOUT)
        snprintf(message, size, "perfd did not answer within %d s", connection->timeout_seconds);
    else if (error == -ECONNRESET || error == -EPIPE)
        snprintf(message, size, "perfd closed the connection; its log may say why");
    else if (error == -EBADMSG)
        snprintf(message, size, "the reply is not Varlink; is that socket perfd's?");
    else if (error == -EMSGSIZE)
        snprintf(message, size, "perfd's reply is over %lu MiB", CONNECTION_MAX_REPLY_BYTES >> 20);
    else
        snprintf(message, size, "cannot talk to perfd: %s", strerror(-error));
}

static void describe_refusal(struct connection *connection, const char *method, const char *name,
                             const json_t *parameters)
{
    const char *message = json_string_value(json_object_get(parameters, "message"));
    const char *dot = strrchr(name, '.');

    snprintf(connection->error, sizeof(connection->error), "%s", dot ? dot + 1 : name);
    if (message)
        snprintf(connection->message, sizeof(connection->message), "%s", message);
    else
        snprintf(connection->message, sizeof(connection->message),
                 "perfd refused %s with %s; " CONNECTION_MISMATCH, method, name);
}

/* `*reply` lives in the region, and is NULL if perfd left it out. */
static int exchange(struct connection *connection, const char *method, json_t *parameters,
                    struct region *region, json_t **reply)
{
    int64_t deadline_ns = clock_deadline_ns(connection->timeout_seconds);
    int error = send_request(connection, method, parameters);
    json_t *message = NULL;
    const char *refusal;

    connection->error[0] = '\0';
    /* A daemon that turns a client away may have said why before it hung up. */
    if (error == -EPIPE)
        error = 0;
    while (!error) {
        error = receive_message(connection, deadline_ns, region, &message);
        if (error || connection->abandoned == 0)
            break;
        connection->abandoned--;
        message = NULL;
    }
    if (error == -ETIMEDOUT)
        connection->abandoned++;
    refusal = json_string_value(json_object_get(message, "error"));
    *reply = json_object_get(message, "parameters");
    if (error) {
        describe_failure(connection, error);
    } else if (refusal) {
        describe_refusal(connection, method, refusal, *reply);
        error = -EREMOTEIO;
    }
    return connection->failure = error;
}

int connection_call(struct connection *connection, const char *method, json_t *parameters,
                    json_t **reply)
{
    struct region region = {0};
    json_t *result;

    if (exchange(connection, method, parameters, &region, &result) == 0 && reply)
        *reply = json_deep_copy(result);
    region_free(&region);
    return connection->failure;
}

static void describe_mismatch(struct connection *connection, const char *method,
                              const char *problem)
{
    connection->failure = -EPROTO;
    snprintf(connection->message, sizeof(connection->message), "%s: %s; " CONNECTION_MISMATCH,
             method, problem);
}

void *connection_read(struct connection *connection, const char *method, json_t *parameters,
                      const struct shape *shape)
{
    struct region region = {0};
    char problem[256];
    json_t *reply, *own = NULL;
    void *decoded;

    if (exchange(connection, method, parameters, &region, &reply) < 0) {
        region_free(&region);
        return NULL;
    }
    if (!json_is_object(reply))
        own = json_object();
    else if (shape->changeable)
        own = json_deep_copy(reply);
    decoded = reply_decode(region, own ?: reply, shape, problem, sizeof(problem));
    json_decref(own);
    if (!decoded)
        describe_mismatch(connection, method, problem);
    return decoded;
}

struct report *connection_read_report(struct connection *connection, const char *method,
                                      json_t *parameters, struct region *region)
{
    struct report *report;
    const char *problem;
    json_t *reply;

    if (exchange(connection, method, parameters, region, &reply) < 0)
        return NULL;
    report = report_decode(region, json_object_get(reply, "report"), &problem);
    if (!report)
        describe_mismatch(connection, method, problem);
    return report;
}

bool connection_refused(const struct connection *connection, const char *error)
{
    return strcmp(connection->error, error) == 0;
}
