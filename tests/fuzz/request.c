/* A connection's bytes, through the server and the readers of parameters. Every reply is JSON. */
#include <sys/socket.h>
#include <sys/un.h>

#include "api/parameters.h"
#include "api/service.h"
#include "fuzz.h"

static sd_event *loop;
static struct server *server;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_bytes = sizeof(address);

/* Reads what the real methods read, and stops where they would turn to the kernel. */
static void on_call(void *context, struct call *call)
{
    static const char *const names[] = {"pid", "span", "options", NULL};
    struct trace_options options;
    uint64_t pid, span;

    (void)context;
    if (strncmp(call->method, "io.perfd.", strlen("io.perfd.")) != 0) {
        service_call(call);
    } else if (parameters_known(call, call->parameters, names) &&
               parameters_id(call, "pid", false, INT32_MAX, &pid) &&
               parameters_id(call, "span", false, INT64_MAX, &span) &&
               parameters_options(call, &options)) {
        REQUIRE(pid <= INT32_MAX && options.events.count <= EVENTS_MAX);
        REQUIRE(options.max_overhead_percent == OVERHEAD_DEFAULT ||
                (options.max_overhead_percent >= 0 && options.max_overhead_percent <= 100));
        call_reply(call);
    }
}

static void start_server(void)
{
    static const struct server_handler handler = {.call = on_call};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    /* Given no path, the kernel chooses a name that is no file. */
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof(sa_family_t)) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &address_bytes) == 0);
    REQUIRE(listen(fd, 1) == 0 && sd_event_new(&loop) >= 0);
    REQUIRE(server_new(loop, fd, &handler, &server) == 0);
}

static void check_replies(const struct writer *replies)
{
    REQUIRE(!replies->bytes || replies->text[replies->bytes - 1] == '\0');
    for (size_t at = 0; at < replies->bytes; at += strlen(replies->text + at) + 1) {
        json_t *reply = json_loads(replies->text + at, JSON_REJECT_DUPLICATES, NULL);

        REQUIRE(json_is_object(json_object_get(reply, "parameters")));
        json_decref(reply);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct writer replies = {0};
    char buffer[4096];

    if (!server)
        start_server();
    REQUIRE(connect(fd, (struct sockaddr *)&address, address_bytes) == 0);
    REQUIRE(send(fd, data, size, 0) == (ssize_t)size && shutdown(fd, SHUT_WR) == 0);
    do {
        REQUIRE(sd_event_run(loop, UINT64_MAX) >= 0);
        for (ssize_t bytes; (bytes = recv(fd, buffer, sizeof(buffer), 0)) > 0;)
            write_raw(&replies, buffer, bytes);
    } while (server_connections(server));
    check_replies(&replies);
    free(replies.text);
    close(fd);
    return 0;
}
