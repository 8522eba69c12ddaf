/*
 * A server with a thread for each connection, which makes exactly the system calls that it is told
 * to. So a test decides where the bytes of any protocol are split, and what the answers are.
 *
 *     listen FAMILY PATH       inet or inet6, on loopback, gives the port; unix listens at PATH
 *     accept, connect PORT     give the number of a new connection
 *     on NUMBER CALL ARGUMENT  has its thread read so many bytes, or write that file
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "workload.h"

#define CONNECTIONS_MAX 256
#define BUFFER_BYTES (8 << 20)

static struct connection {
    int fd;
    sem_t told;
} connections[CONNECTIONS_MAX];

static int connection_count, listener;
static char buffer[BUFFER_BYTES];
static const char *call, *argument;
static long moved_bytes;
static sem_t done;

static bool is(const char *name)
{
    return strcmp(call, name) == 0;
}

static ssize_t move(int fd, int file, char *bytes, size_t count)
{
    size_t first = count < 5 ? count : 5;
    struct iovec parts[] = {{bytes, first}, {bytes, 0}, {bytes + first, count - first}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};

    if (is("peek"))
        CHECK(recv(fd, bytes, count, MSG_PEEK) > 0);
    if (is("recv") || is("peek"))
        return recv(fd, bytes, count, 0);
    if (is("read"))
        return read(fd, bytes, count);
    if (is("readv"))
        return readv(fd, parts, 3);
    if (is("recvmsg"))
        return recvmsg(fd, &message, 0);
    if (is("send"))
        return send(fd, bytes, count, 0);
    if (is("write"))
        return write(fd, bytes, count);
    if (is("writev"))
        return writev(fd, parts, 3);
    if (is("sendmsg"))
        return sendmsg(fd, &message, 0);
    CHECK(is("sendfile"));
    return sendfile(fd, file, NULL, count);
}

/* Stops early at the end of the connection. */
static long move_all(int fd)
{
    int file = argument[0] == '/' ? open(argument, O_RDONLY) : -1;
    long count = argument[0] == '/' ? pread(file, buffer, BUFFER_BYTES, 0) : number(argument);
    long moved = 0;

    CHECK(count >= 0 && count < BUFFER_BYTES);
    for (ssize_t step; moved < count && (step = move(fd, file, buffer + moved, count - moved)) > 0;)
        moved += step;
    if (file >= 0)
        close(file);
    return moved;
}

static void *obey(void *context)
{
    struct connection *connection = context;

    for (;;) {
        while (sem_wait(&connection->told) != 0)
            continue;
        if (is("close"))
            moved_bytes = close(connection->fd);
        else if (is("shutdown"))
            moved_bytes = shutdown(connection->fd, SHUT_WR);
        else
            moved_bytes = move_all(connection->fd);
        sem_post(&done);
    }
    return NULL;
}

static void adopt(int fd)
{
    struct connection *connection = &connections[connection_count];
    pthread_t thread;

    CHECK(fd >= 0 && connection_count < CONNECTIONS_MAX);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->fd = fd;
    sem_init(&connection->told, 0, 0);
    CHECK(pthread_create(&thread, NULL, obey, connection) == 0);
    printf("%d", connection_count++);
}

static void run_listen(char **arguments)
{
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_in6 inet6;
        struct sockaddr_un local;
    } address = {.local = {.sun_family = AF_UNIX}};
    socklen_t bytes = sizeof(address.local);

    if (strcmp(arguments[0], "inet") == 0)
        address.inet =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    else if (strcmp(arguments[0], "inet6") == 0)
        address.inet6 =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    else
        snprintf(address.local.sun_path, sizeof(address.local.sun_path), "%s", arguments[1]);
    listener = socket(address.any.sa_family, SOCK_STREAM, 0);
    CHECK(listener >= 0 && bind(listener, &address.any, bytes) == 0 && listen(listener, 16) == 0);
    CHECK(getsockname(listener, &address.any, &bytes) == 0);
    printf("%d", address.any.sa_family == AF_UNIX ? 0 : ntohs(address.inet.sin_port));
}

static void run_accept(char **arguments)
{
    (void)arguments;
    adopt(accept(listener, NULL, NULL));
}

static void run_connect(char **arguments)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(number(arguments[0])),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    adopt(fd);
}

static void run_on(char **arguments)
{
    call = arguments[1];
    argument = arguments[2];
    sem_post(&connections[number(arguments[0])].told);
    while (sem_wait(&done) != 0)
        continue;
    printf("%ld", moved_bytes);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"listen", 2, run_listen},
                                              {"accept", 0, run_accept},
                                              {"connect", 1, run_connect},
                                              {"on", 3, run_on},
                                              {0}};

    signal(SIGPIPE, SIG_IGN);
    sem_init(&done, 0, 0);
    return workload_main(argc, argv, commands);
}
