#include "api/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utlist.h>

#include <perfd/version.h>

#include "lib/memory.h"

#define READ_BYTES 4096
#define US_PER_S 1000000ULL

struct connection {
    struct backlog_entry entry;
    struct server *server;
    uid_t uid;
    sd_event_source *io;
    sd_event_source *timer; /* for a stall, or to go on after a reply without recursion */
    struct writer input;
    struct writer output;
    size_t sent;
    json_t *request; /* while its call is unanswered */
    struct call call;
    bool oneway;
    bool input_ended;
    bool broken;
    bool may_stall; /* which of the two the timer is set for */
    struct connection *prev, *next;
};

struct server {
    sd_event *loop;
    int listen_fd;
    sd_event_source *accepting;
    struct server_handler handler;
    struct connection *connections;
    unsigned connection_count;
    struct backlog backlog;
};

static void discard_output(struct connection *connection)
{
    backlog_forget(&connection->server->backlog, &connection->entry);
    free(connection->output.text);
    connection->output = (struct writer){0};
    connection->sent = 0;
}

static void connection_free(struct connection *connection)
{
    struct server *server = connection->server;

    DL_DELETE(server->connections, connection);
    server->connection_count--;
    if (server->accepting)
        sd_event_source_set_enabled(server->accepting, SD_EVENT_ON);
    sd_event_source_disable_unref(connection->io);
    sd_event_source_disable_unref(connection->timer);
    close(connection->entry.fd);
    if (connection->call.client)
        server->handler.hang_up(connection->call.client);
    free(connection->input.text);
    discard_output(connection);
    free(connection);
}

static void set_timer(struct connection *connection, uint64_t delay_us)
{
    connection->may_stall = delay_us != 0;
    sd_event_source_set_time_relative(connection->timer, delay_us);
    sd_event_source_set_enabled(connection->timer, SD_EVENT_ONESHOT);
}

static void flush(struct connection *connection)
{
    struct writer *output = &connection->output;

    while (connection->sent < output->bytes && !connection->broken) {
        ssize_t sent = send(connection->entry.fd, output->text + connection->sent,
                            output->bytes - connection->sent, MSG_NOSIGNAL);

        if (sent < 0 && errno == EAGAIN)
            return;
        if (sent < 0 && errno != EINTR)
            connection->broken = true;
        connection->sent += sent > 0 ? sent : 0;
        backlog_progress(&connection->entry);
    }
    discard_output(connection);
}

struct writer *call_begin_reply(struct call *call)
{
    struct writer *output = &call->connection->output;

    write_open(output, NULL, '{');
    write_open(output, "parameters", '{');
    return output;
}

void call_reply(struct call *call)
{
    struct connection *connection = call->connection;

    if (!connection->output.bytes)
        call_begin_reply(call);
    write_close(&connection->output, '}');
    write_close(&connection->output, '}');
    write_raw(&connection->output, "", 1);
    if (connection->oneway)
        connection->output.bytes = 0;
    json_decref(connection->request);
    connection->request = NULL;
    flush(connection);
    backlog_answered(&connection->server->backlog, &connection->entry, connection->output.bytes);
    set_timer(connection, 0);
}

void call_error(struct call *call, const char *error, const char *key, const char *text)
{
    struct writer *output = &call->connection->output;

    write_open(output, NULL, '{');
    write_text(output, "error", error);
    write_open(output, "parameters", '{');
    write_text(output, key, text);
    call_reply(call);
}

bool call_take_turn(struct call *call)
{
    struct connection *connection = call->connection;

    if (!connection->broken)
        return backlog_admit(&connection->server->backlog, &connection->entry);
    /* The server is stopping, and sends nothing more. */
    call_reply(call);
    return false;
}

static void on_resume(struct backlog_entry *entry)
{
    struct connection *connection = (struct connection *)entry;

    connection->server->handler.call(connection->server->handler.context, &connection->call);
}

static void on_drop(struct backlog_entry *entry)
{
    struct connection *connection = (struct connection *)entry;

    json_decref(connection->request);
    connection->request = NULL;
    connection->broken = true;
    discard_output(connection);
    set_timer(connection, 0);
}

/* After a request that is not Varlink, nothing more from that peer can be trusted to be. */
static void refuse(struct connection *connection, const char *message)
{
    connection->oneway = false;
    connection->input_ended = true;
    connection->input.bytes = 0;
    call_error(&connection->call, PERFD_INTERFACE ".BadRequest", "message", message);
}

static void dispatch(struct connection *connection, size_t bytes)
{
    struct writer *input = &connection->input;
    struct call *call = &connection->call;
    json_t *request = json_loadb(input->text, bytes, JSON_REJECT_DUPLICATES, NULL);

    memmove(input->text, input->text + bytes + 1, input->bytes - bytes - 1);
    input->bytes -= bytes + 1;
    connection->request = request;
    call->method = json_string_value(json_object_get(request, "method"));
    call->parameters = json_object_get(request, "parameters");
    if (call->method && (!call->parameters || json_is_null(call->parameters)))
        json_object_set_new(request, "parameters", call->parameters = json_object());
    if (!call->method || !json_is_object(call->parameters)) {
        refuse(connection, "a request is a JSON object with a text \"method\" and an object "
                           "\"parameters\", followed by a NUL byte");
        return;
    }
    connection->oneway = json_is_true(json_object_get(request, "oneway"));
    connection->server->handler.call(connection->server->handler.context, call);
}

static char *request_end(const struct connection *connection)
{
    const struct writer *input = &connection->input;

    return input->bytes ? memchr(input->text, '\0', input->bytes) : NULL;
}

static void watch(struct connection *connection, uint32_t events, bool may_stall)
{
    sd_event_source_set_io_events(connection->io, events);
    sd_event_source_set_enabled(connection->io, events ? SD_EVENT_ON : SD_EVENT_OFF);
    if (may_stall)
        set_timer(connection, STALL_S * US_PER_S);
    else
        sd_event_source_set_enabled(connection->timer, SD_EVENT_OFF);
}

/* Takes one step, so that a client with many requests shares the loop with the others. */
static void serve(struct connection *connection)
{
    char *end = request_end(connection);

    if (connection->request)
        return;
    if (connection->output.bytes && !connection->broken) {
        watch(connection, EPOLLOUT, true);
    } else if (connection->broken || (!end && connection->input_ended)) {
        connection_free(connection);
    } else if ((end ? (size_t)(end - connection->input.text) : connection->input.bytes) >
               REQUEST_BYTES_MAX) {
        refuse(connection, "a request may have at most 65536 bytes");
    } else if (end) {
        watch(connection, 0, false);
        dispatch(connection, end - connection->input.text);
    } else {
        watch(connection, EPOLLIN, connection->input.bytes != 0);
    }
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct connection *connection = context;
    char buffer[READ_BYTES];
    ssize_t bytes;

    (void)source, (void)events;
    if (connection->output.bytes) {
        flush(connection);
    } else if (!connection->input_ended && !request_end(connection)) {
        bytes = recv(fd, buffer, sizeof(buffer), 0);
        if (bytes > 0)
            write_raw(&connection->input, buffer, bytes);
        else if (bytes == 0 || (errno != EAGAIN && errno != EINTR))
            connection->input_ended = true;
    }
    serve(connection);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *context)
{
    struct connection *connection = context;

    (void)source, (void)due_us;
    connection->broken |= connection->may_stall;
    serve(connection);
    return 0;
}

static bool has_room(const struct server *server, uid_t uid)
{
    const struct connection *connection;
    unsigned own = 0;

    if (uid == 0)
        return server->connection_count < CONNECTIONS_MAX;
    DL_FOREACH(server->connections, connection)
        own += connection->uid == uid;
    return own < USER_CONNECTIONS_MAX &&
           server->connection_count < CONNECTIONS_MAX - ROOT_CONNECTIONS;
}

static void turn_away(int fd)
{
    static const char reply[] =
        "{\"error\":\"" PERFD_INTERFACE ".LimitReached\",\"parameters\":{\"message\":"
        "\"too many connections: perfd takes 512, and 32 of one user other than root\"}}";

    send(fd, reply, sizeof(reply), MSG_NOSIGNAL);
    close(fd);
}

static int on_accept(sd_event_source *source, int listen_fd, uint32_t events, void *context)
{
    struct server *server = context;
    struct connection *connection;
    struct ucred peer;
    socklen_t peer_bytes = sizeof(peer);
    int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    (void)events;
    /* Without descriptors, wait for a client to leave instead of spinning. */
    if (fd < 0 && (errno == EMFILE || errno == ENFILE) && server->connections)
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (fd < 0)
        return 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) < 0 ||
        !has_room(server, peer.uid)) {
        turn_away(fd);
        return 0;
    }
    connection = memory_zeroed(1, sizeof(*connection));
    connection->server = server;
    connection->uid = peer.uid;
    connection->entry = (struct backlog_entry){.fd = fd, .root = peer.uid == 0};
    connection->call = (struct call){.connection = connection, .socket_fd = fd};
    DL_APPEND(server->connections, connection);
    server->connection_count++;
    if (sd_event_add_io(server->loop, &connection->io, fd, EPOLLIN, on_io, connection) < 0 ||
        sd_event_add_time(server->loop, &connection->timer, CLOCK_MONOTONIC, UINT64_MAX, 1,
                          on_timer, connection) < 0) {
        connection_free(connection);
        return 0;
    }
    /* So that silent connections cannot use up the room. */
    watch(connection, EPOLLIN, true);
    return 0;
}

int server_new(sd_event *loop, int listen_fd, const struct server_handler *handler,
               struct server **result)
{
    struct server *server = *result = memory_zeroed(1, sizeof(*server));
    int error;

    *server = (struct server){.loop = loop, .listen_fd = listen_fd, .handler = *handler};
    server->backlog = (struct backlog){.resume = on_resume, .drop = on_drop};
    error = backlog_start(&server->backlog, loop);
    if (error >= 0)
        error = sd_event_add_io(loop, &server->accepting, listen_fd, EPOLLIN, on_accept, server);
    return error;
}

void server_stop(struct server *server)
{
    struct connection *connection, *next;

    server->accepting = sd_event_source_disable_unref(server->accepting);
    backlog_stop(&server->backlog);
    DL_FOREACH_SAFE(server->connections, connection, next) {
        if (connection->entry.waiting)
            on_drop(&connection->entry);
        connection->broken = true;
        serve(connection);
    }
}

void server_free(struct server *server)
{
    server_stop(server);
    close(server->listen_fd);
    free(server);
}

unsigned server_connections(const struct server *server)
{
    return server->connection_count;
}
