#include "export/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "export/prometheus.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "support/text.h"

struct server {
    http_page *page;
    void *context;
    struct visitor {
        struct MHD_Connection *connection; /* NULL in a free slot */
        int64_t deadline_ns;
        size_t answer_bytes;
    } visitors[HTTP_MAX_CONNECTIONS];
};

static bool is_busy(const struct server *server)
{
    size_t bytes = 0;

    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++)
        bytes += server->visitors[i].answer_bytes;
    return bytes > HTTP_MAX_SENDING_BYTES;
}

/* With NULL, finds a free slot. */
static struct visitor *find_visitor(struct server *server, const struct MHD_Connection *connection)
{
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++)
        if (server->visitors[i].connection == connection)
            return &server->visitors[i];
    return NULL;
}

static unsigned write_body(struct server *server, FILE *out, const char *url, const char *method)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        fputs("Only GET and HEAD are allowed.\n", out);
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (strcmp(url, "/metrics") != 0) {
        fputs("perfd's metrics are at /metrics.\n", out);
        return MHD_HTTP_NOT_FOUND;
    }
    if (is_busy(server)) {
        fputs("Too much is still being sent to other clients.\n", out);
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    return server->page(out, server->context) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

/* Answers once the headers are in, so that no request body is ever read. */
static enum MHD_Result
on_request(void *data, struct MHD_Connection *connection, const char *url, const char *method,
           const char *version, const char *upload,
           size_t *upload_size, /* NOLINT(readability-non-const-parameter): the library's type */
           void **state)
{
    char *body = NULL;
    size_t size = 0;
    FILE *out = memory_checked(open_memstream(&body, &size));
    unsigned status = write_body(data, out, url, method);
    bool whole = !ferror(out);
    struct visitor *visitor = find_visitor(data, connection);
    struct MHD_Response *response;
    enum MHD_Result result;

    (void)version, (void)upload, (void)upload_size, (void)state;
    if (fclose(out) != 0 || !whole) {
        free(body);
        return MHD_NO;
    }
    if (visitor)
        visitor->answer_bytes = size;
    response = memory_checked(MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            status == MHD_HTTP_OK ? PROMETHEUS_CONTENT_TYPE
                                                  : "text/plain; charset=utf-8");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void on_connection(void *data, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    bool started = code == MHD_CONNECTION_NOTIFY_STARTED;
    struct visitor *visitor = find_visitor(data, started ? NULL : connection);

    (void)state;
    if (visitor)
        *visitor = (struct visitor){.connection = started ? connection : NULL,
                                    .deadline_ns = clock_deadline_ns(HTTP_CONNECTION_SECONDS)};
}

/* The library's timeout is only for silence, which a trickle defeats. Returns whether any
 * connection is open. */
static bool drop_overdue(const struct server *server)
{
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    bool any = false;

    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct MHD_Connection *connection = server->visitors[i].connection;

        any |= connection != NULL;
        if (connection && now_ns > server->visitors[i].deadline_ns)
            shutdown(
                MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                SHUT_RDWR);
    }
    return any;
}

/* Binds here, since the library does not say why it could not. Fills in a port of 0. */
static int open_listener(union address *address)
{
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error;

    if (fd < 0)
        return -errno;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;
    error = -errno;
    close(fd);
    return error;
}

static void serve(struct server *server, int listener, const char *name)
{
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)HTTP_MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HTTP_MAX_REQUEST_BYTES,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)HTTP_IDLE_SECONDS,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);

    if (!daemon) {
        text_say("cannot start the HTTP server on %s", name);
        return;
    }
    text_say("serving http://%s/metrics", name);
    while (MHD_run_wait(daemon, drop_overdue(server) ? 1000 : -1) == MHD_YES)
        ;
    text_say("the HTTP server on %s failed: %s", name, strerror(errno));
    MHD_stop_daemon(daemon);
}

void http_serve(const union address *address, http_page *page, void *context)
{
    struct server server = {.page = page, .context = context};
    union address bound = *address;
    int listener = open_listener(&bound);
    char *name = address_format(&bound);

    if (listener < 0)
        text_say("cannot listen on %s: %s", name, strerror(-listener));
    else
        serve(&server, listener, name);
    free(name);
}
