/*
 * An HTTP server and its client in one thread, so that each step has a known time. For the line
 * "FAMILY WAY" it serves /WAY on a new connection. It prints the number of requests, and bounds on
 * the sum of their times from arrival to the last byte. Each waits QUEUE_US before it is read.
 */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>

#include "workload.h"

#define QUEUE_US 10000
#define FLOOD_NS 500000000
#define BODY "GET /body HTTP/1.1\r\n\r\n"
#define BODY_BYTES (sizeof(BODY) - 1)
#define REPLY_HEAD "HTTP/1.1 200 OK\r\nContent-Length: 22\r\n\r\n"
#define REPLY REPLY_HEAD BODY
#define REPLY_BYTES (sizeof(REPLY) - 1)

static char way[32], request[256], buffer[512];
static size_t request_bytes;
static bool is_unix;
static int listener, client, server;
static long long requests, least_ns, most_ns;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static long long monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void put(int fd, const char *text)
{
    CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

static void dial(const char *family)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } address = {.local.sun_family = AF_UNIX};
    socklen_t bytes = sizeof(sa_family_t);

    is_unix = strcmp(family, "unix") == 0;
    if (!is_unix) {
        bytes = sizeof(address);
        if (strcmp(family, "ipv6") == 0)
            address.v6 = (struct sockaddr_in6){AF_INET6, .sin6_addr = in6addr_loopback};
        else
            address.v4 = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    }
    listener = socket(address.any.sa_family, SOCK_STREAM, 0);
    client = socket(address.any.sa_family, SOCK_STREAM, 0);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    CHECK(bind(listener, &address.any, bytes) == 0 && listen(listener, is("backlog") ? 0 : 8) == 0);
    bytes = sizeof(address);
    CHECK(getsockname(listener, &address.any, &bytes) == 0);
    CHECK(connect(client, &address.any, bytes) == 0);
    server = -1;
}

static void accept_once(void)
{
    if (server < 0)
        CHECK((server = accept(listener, NULL, NULL)) >= 0);
}

static void move_by_ring(int operation, const void *data, size_t bytes)
{
    struct io_uring_params ring = {0};
    int fd = (int)syscall(SYS_io_uring_setup, 1, &ring);
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);

    CHECK(queues != MAP_FAILED && entry != MAP_FAILED);
    *entry = (struct io_uring_sqe){
        .opcode = operation, .fd = server, .addr = (uintptr_t)data, .len = bytes};
    *(unsigned *)(queues + ring.sq_off.tail) = 1;
    CHECK(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    CHECK(((struct io_uring_cqe *)(queues + ring.cq_off.cqes))->res == (int)bytes);
    munmap(queues, 4096);
    munmap(entry, 4096);
    close(fd);
}

static void read_request(void)
{
    struct iovec parts[] = {{buffer, 2}, {NULL, 0}, {buffer + 100, request_bytes - 2}};
    ssize_t bytes = (ssize_t)request_bytes, head_bytes = bytes - (ssize_t)BODY_BYTES;
    int ends[2];

    accept_once();
    if (is("peek"))
        CHECK(recv(server, buffer, bytes, MSG_PEEK) == bytes);
    if (is("vector")) {
        CHECK(readv(server, parts, 3) == bytes);
    } else if (is("message")) {
        CHECK(recvmsg(server, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) == bytes);
    } else if (is("bytes")) {
        while (bytes--)
            CHECK(recv(server, buffer, 1, 0) == 1);
    } else if (is("drain") || (is("splice") && !is_unix)) {
        CHECK(read(server, buffer, head_bytes) == head_bytes && pipe(ends) == 0);
        CHECK(splice(server, NULL, ends[1], NULL, BODY_BYTES, 0) == BODY_BYTES);
        close(ends[0]);
        close(ends[1]);
    } else if (is("ring")) {
        move_by_ring(IORING_OP_RECV, buffer, bytes);
    } else {
        CHECK(read(server, buffer, bytes) == bytes);
    }
}

static void write_response(void)
{
    struct iovec parts[] = {{REPLY, 10}, {NULL, 0}, {&REPLY[10], REPLY_BYTES - 10}};
    int ends[2];

    if (is("vector")) {
        CHECK(writev(server, parts, 3) == REPLY_BYTES);
    } else if (is("message")) {
        CHECK(sendmsg(server, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) > 0);
    } else if (is("bytes")) {
        for (size_t i = 0; i < REPLY_BYTES; i++)
            CHECK(send(server, &REPLY[i], 1, 0) == 1);
    } else if (is("sendfile")) {
        put(server, REPLY_HEAD);
        put(ends[0] = memfd_create("body", 0), BODY);
        CHECK(sendfile(server, ends[0], &(off_t){0}, BODY_BYTES) == BODY_BYTES);
        close(ends[0]);
    } else if (is("splice")) {
        put(server, REPLY_HEAD);
        CHECK(pipe(ends) == 0);
        put(ends[1], BODY);
        CHECK(splice(ends[0], NULL, server, NULL, BODY_BYTES, 0) == BODY_BYTES);
        close(ends[0]);
        close(ends[1]);
    } else if (is("ring")) {
        move_by_ring(IORING_OP_SEND, REPLY, REPLY_BYTES);
    } else if (is("close") || is("shutdown")) {
        put(server, "HTTP/1.0 200 OK\r\n\r\n" BODY);
        CHECK((is("close") ? close(server) : shutdown(server, SHUT_WR)) == 0);
    } else {
        put(server, REPLY);
    }
}

static void ask(void)
{
    most_ns -= monotonic_ns();
    put(client, request);
    least_ns -= monotonic_ns();
    requests++;
    if (!is("flood"))
        usleep(QUEUE_US);
}

static void serve(void)
{
    read_request();
    least_ns += monotonic_ns();
    write_response();
    most_ns += monotonic_ns();
    CHECK(recv(client, buffer, REPLY_BYTES, MSG_WAITALL) > 0);
}

/* The server gives up after a part of its response, or the client does before any. */
static void break_off(void)
{
    ask();
    read_request();
    if (is("reset"))
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    else
        put(server, REPLY_HEAD);
}

static void converse(void)
{
    if (is("reset") || is("part")) {
        break_off();
    } else if (is("flood")) {
        for (long long until_ns = monotonic_ns() + FLOOD_NS; monotonic_ns() < until_ns; serve())
            ask();
    } else if (is("pipeline")) {
        ask();
        serve();
        for (int i = 0; i < 3; i++)
            ask();
        for (int i = 0; i < 3; i++)
            serve();
    } else {
        for (int i = is("close") || is("shutdown") ? 1 : 3; i; i--) {
            ask();
            serve();
        }
    }
}

/* "FAMILY dial" leaves its connection open, and "FAMILY again" goes on there. */
int main(void)
{
    char family[8];

    /* Like a server on a UNIX socket, it listens on one before it is traced. */
    dial("unix");
    puts("ready");
    fflush(stdout);
    while (scanf("%7s %31s", family, way) == 2) {
        requests = least_ns = most_ns = 0;
        request_bytes = snprintf(request, sizeof(request),
                                 "POST /%s HTTP/1.1\r\nContent-Length: 22\r\n\r\n" BODY, way);
        if (!is("again"))
            dial(family);
        converse();
        if (!is("dial")) {
            close(client);
            if (!is("close"))
                close(server);
            close(listener);
        }
        printf("{\"requests\": %lld, \"least_ns\": %lld, \"most_ns\": %lld}\n", requests, least_ns,
               most_ns);
        fflush(stdout);
    }
    return 0;
}
