/* Threads that wait for good. A command answers with their ids, perhaps before they have blocked.
 */
#include "workload.h"

#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>

#include <perfmark.h>

/* Each does something after its call, which is thus no jump. */
#define OWN_FRAME __attribute__((noinline))

static pthread_mutex_t accounts[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;
static sem_t started, never;
static int pipe_fds[2], listener;

struct start {
    const char *name;
    void (*work)(int);
    int argument;
    pid_t tid;
};

static OWN_FRAME void transfer(int from)
{
    perfmark_start("transfer");
    pthread_mutex_lock(&accounts[from]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&accounts[!from]);
    perfmark_end("transfer");
}

/* Leaves return addresses in what will be the unwritten buffer of its caller's next callee. */
static OWN_FRAME int litter(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile int result = depth ? litter(depth - 1) : 0;

    return result;
}

static OWN_FRAME void read_reply(int fd)
{
    char buffer[1000];

    CHECK(read(fd, buffer, sizeof(buffer)) > 0);
}

static OWN_FRAME void query(int fd)
{
    litter(20);
    read_reply(fd);
    abort();
}

static OWN_FRAME void doze(int seconds)
{
    sleep(seconds);
    abort();
}

static OWN_FRAME void spin(int unused)
{
    for (volatile int turns = unused;; turns = !turns)
        continue;
}

static OWN_FRAME void serve(int fd)
{
    read_reply(accept(fd, NULL, NULL));
    sem_wait(&never);
    abort();
}

static OWN_FRAME void *begin(void *context)
{
    struct start *shared = context, own = *shared;

    pthread_setname_np(pthread_self(), own.name);
    shared->tid = gettid();
    sem_post(&started);
    own.work(own.argument);
    return NULL;
}

static pid_t spawn(const char *name, void (*work)(int), int argument)
{
    struct start start = {name, work, argument, 0};
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, begin, &start) == 0);
    sem_wait(&started);
    return start.tid;
}

static void transfers(char **words)
{
    pid_t first = spawn("request-1", transfer, 0);

    (void)words;
    printf("{\"ids\": [%d, %d]}", first, spawn("request-2", transfer, 1));
}

static void waiters(char **words)
{
    (void)words;
    CHECK(pipe(pipe_fds) == 0);
    spawn("reader", query, pipe_fds[0]);
    spawn("sleeper", doze, 1000);
    spawn("odd\x1b[2J\n\xff", doze, 1000);
    printf("{\"descriptor\": %d}", pipe_fds[0]);
}

static void spinner(char **words)
{
    (void)words;
    printf("{\"id\": %d}", spawn("spinner", spin, 0));
}

static void server(char **words)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t bytes = sizeof(address);

    (void)words;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, bytes) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&address, &bytes) == 0);
    printf("{\"id\": %d, \"port\": %d}", spawn("server", serve, listener), ntohs(address.sin_port));
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"transfers", 0, transfers},
                                              {"waiters", 0, waiters},
                                              {"spinner", 0, spinner},
                                              {"server", 0, server},
                                              {0}};

    pthread_barrier_init(&both, NULL, 2);
    sem_init(&started, 0, 0);
    sem_init(&never, 0, 0);
    return workload_main(argc, argv, commands);
}
