/*
 * Concurrent programs with known bottlenecks. They run in the background, so that one can be
 * profiled, and then really be made faster and timed. With -DWITH_COZ it has Coz's progress point.
 */
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <perfmark.h>

#include "workload.h"

#ifdef WITH_COZ
#include <coz.h>
#else
#define COZ_PROGRESS
#endif

#ifdef WITHOUT_MARKERS
#define WITHOUT_WINDOWS
#define perfmark_point(tag) (void)(tag)
#define PART __attribute__((noipa)) /* for --func */
#else
#define PART
#endif

/* For source lines as the candidates, in a program that has only its progress point. */
#ifdef WITHOUT_WINDOWS
#define perfmark_start(tag) (void)(tag)
#define perfmark_end(tag) (void)(tag)
#endif

#ifndef QUEUE_SLOTS
#define QUEUE_SLOTS 8
#endif

#define THREADS_MAX 8
#define STEPS_PER_UNIT 1000 /* about a microsecond */
#define MULTIPLIER 6364136223846793005ULL

/* A macro, so that each use is a source line of its own. */
#define WORK(part)                                                                                 \
    for (long left = atomic_load(&units[part]) * STEPS_PER_UNIT, x = left; left > 0; left--)       \
    __asm__ volatile("" : "=r"(x) : "0"((uint64_t)x * MULTIPLIER + 1))

static atomic_long units[2], rounds, latency_ns, surprises, signals_handled;
static pthread_barrier_t barrier;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t free_slots, full_slots;
static int sockets[2][2];
static long slots[QUEUE_SLOTS], guarded_count;

PART static void first_part(const char *tag)
{
    perfmark_start(tag);
    WORK(0); /* line: first */
    perfmark_end(tag);
}

PART static void second_part(const char *tag)
{
    perfmark_start(tag);
    WORK(1); /* line: second */
    perfmark_end(tag);
}

PART static void end_round(void)
{
    atomic_fetch_add(&rounds, 1);
    perfmark_point("round");
    COZ_PROGRESS;
}

static void *long_side(void *unused)
{
    for (;;) {
        first_part("long");
        pthread_barrier_wait(&barrier);
        end_round();
    }
    return unused;
}

static void *short_side(void *unused)
{
    for (;;) {
        second_part("short");
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void *loner(void *unused)
{
    for (;;)
        WORK(1);
    return unused;
}

static void *producer(void *unused)
{
    for (long item = 0;; item++) {
        second_part("fast");
        surprises += sem_wait(&free_slots) != 0;
        slots[item % QUEUE_SLOTS] = item;
        sem_post(&full_slots);
    }
    return unused;
}

/* Its part is a wait, as for a device. */
static void *reader(void *unused)
{
    for (long item = 0;; item++) {
        perfmark_start("read");
        sleep_us(units[1]);
        perfmark_end("read");
        surprises += sem_wait(&free_slots) != 0;
        slots[item % QUEUE_SLOTS] = item;
        sem_post(&full_slots);
    }
    return unused;
}

static void *consumer(void *unused)
{
    for (long item = 0;; item++) {
        surprises += sem_wait(&full_slots) != 0 || slots[item % QUEUE_SLOTS] != item;
        sem_post(&free_slots);
        first_part("slow");
        end_round();
    }
    return unused;
}

static void *contender(void *unused)
{
    for (;;) {
        second_part("outside");
        pthread_mutex_lock(&lock);
        first_part("locked");
        surprises += guarded_count++ != rounds;
        end_round();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *independent(void *unused)
{
    for (;;) {
        first_part("large");
        second_part("small");
        end_round();
    }
    return unused;
}

/* These two never meet. */
static void *first_only(void *unused)
{
    for (;;)
        first_part("first");
    return unused;
}

static void *second_only(void *unused)
{
    for (;;) {
        second_part("second");
        end_round();
    }
    return unused;
}

/* One window in a hundred has no end, as after an exception. Another is inside one of its own tag.
 */
static void *careless(void *unused)
{
    for (long round = 1;; round++) {
        if (round % 100 == 0)
            perfmark_start("leaky");
        first_part("leaky");
        perfmark_start("nested");
        second_part("nested");
        WORK(1);
        perfmark_end("nested");
        end_round();
    }
    return unused;
}

static void *helper_once(void *unused)
{
    second_part("short");
    return unused;
}

static void *spawner(void *unused)
{
    for (;;) {
        pthread_t thread;

        CHECK(pthread_create(&thread, NULL, helper_once, NULL) == 0);
        first_part("long");
        CHECK(pthread_join(thread, NULL) == 0);
        end_round();
    }
    return unused;
}

/* A request waits for the server. Between requests the client works, which adds no latency. */
static void *requester(void *unused)
{
    for (char byte = 0;;) {
        long start_ns = wall_ns();

        perfmark_start("request");
        surprises += write(sockets[0][0], &byte, 1) != 1 || read(sockets[0][0], &byte, 1) != 1;
        perfmark_end("request");
        latency_ns += wall_ns() - start_ns;
        end_round();
        second_part("between");
    }
    return unused;
}

static void *server(void *socket)
{
    int fd = *(int *)socket;

    for (char byte; read(fd, &byte, 1) == 1;) {
        first_part("serve");
        second_part("log");
        end_round();
        surprises += write(fd, &byte, 1) != 1;
    }
    return NULL;
}

static void *plain_server(void *unused)
{
    for (char byte; read(sockets[0][1], &byte, 1) == 1;) {
        first_part("serve");
        surprises += write(sockets[0][1], &byte, 1) != 1;
    }
    return unused;
}

/* Another process, which asks two threads in turn, and ends with them. */
static void fork_client(void)
{
    char byte = 0;

    if (fork() != 0)
        return;
    close(sockets[0][1]);
    close(sockets[1][1]);
    for (int i = 0; write(sockets[i][0], &byte, 1) == 1 && read(sockets[i][0], &byte, 1) == 1;)
        i = !i;
    _exit(0);
}

/* Takes each read for one request. */
static void *web_server(void *socket)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    int fd = *(int *)socket;

    for (char request[256]; read(fd, request, sizeof(request)) > 0;) {
        first_part("serve");
        second_part("log");
        rounds++;
        surprises += send(fd, reply, strlen(reply), MSG_NOSIGNAL) != (long)strlen(reply);
    }
    return NULL;
}

/* As fork_client, in HTTP over loopback. */
static void fork_web_client(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char text[256];

    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 2) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    for (int i = 0; i < 2; i++) {
        sockets[i][0] = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect(sockets[i][0], (struct sockaddr *)&address, size) == 0);
        CHECK((sockets[i][1] = accept(listener, NULL, NULL)) >= 0);
    }
    if (fork() != 0)
        return;
    close(sockets[0][1]);
    close(sockets[1][1]);
    for (long item = 0;; item++) {
        int fd = sockets[item % 2][0];
        int bytes = snprintf(text, sizeof(text), "GET /items/%ld HTTP/1.1\r\n\r\n", item);

        if (write(fd, text, bytes) != bytes || read(fd, text, sizeof(text)) <= 0)
            _exit(0);
    }
}

static void on_signal(int which)
{
    (void)which;
    signals_handled++;
}

/* Any signal or stop would end these waits early. */
static void *sleeper(void *unused)
{
    int poller = epoll_create1(0);
    struct epoll_event event;

    for (;;) {
        surprises += epoll_wait(poller, &event, 1, 1) != 0;
        surprises += nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL) != 0;
    }
    return unused;
}

struct launch {
    void *(*run)(void *);
    int *socket;
    sem_t started;
};

static void *run_launched(void *context)
{
    struct launch *launch = context;

    sem_post(&launch->started);
    return launch->run(launch->socket);
}

/* Waits until it runs, since libc starts a thread with all signals blocked. */
static void spawn(void *(*run)(void *), int index)
{
    static struct launch launches[THREADS_MAX];
    struct launch *launch = &launches[index];
    pthread_t thread;

    *launch = (struct launch){.run = run, .socket = &sockets[index % 2][1]};
    CHECK(sem_init(&launch->started, 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, run_launched, launch) == 0);
    CHECK(sem_wait(&launch->started) == 0);
}

static void set_units(char **arguments)
{
    units[0] = number(arguments[0]);
    units[1] = number(arguments[1]);
    printf("{}");
}

/* start SHAPE FIRST_UNITS SECOND_UNITS */
static void start(char **arguments)
{
    static const struct {
        const char *name;
        void *(*threads[THREADS_MAX])(void *);
    } shapes[] = {
        {"barrier", {long_side, short_side}},
        {"loner", {independent, loner}},
        {"pipeline", {producer, consumer}},
        {"reading", {reader, consumer}},
        {"ticking", {long_side, short_side, sleeper}},
        {"lock", {contender, contender}},
        {"crowd", {independent, independent, independent, independent, independent}},
        {"spawn", {spawner}},
        {"request", {requester, plain_server}},
        {"pool", {server, server}},
        {"web", {web_server, web_server}},
        {"waits", {producer, consumer, sleeper}},
        {"apart", {first_only, second_only}},
        {"careless", {careless}},
    };
    size_t shape = 0;

    while (strcmp(shapes[shape].name, arguments[0]) != 0)
        CHECK(++shape < sizeof(shapes) / sizeof(*shapes));
    set_units(arguments + 1);
    CHECK(pthread_barrier_init(&barrier, NULL, 2) == 0);
    CHECK(sem_init(&free_slots, 0, QUEUE_SLOTS) == 0 && sem_init(&full_slots, 0, 0) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[i]) == 0);
    if (shapes[shape].threads[0] == server)
        fork_client();
    if (shapes[shape].threads[0] == web_server)
        fork_web_client();
    for (int i = 0; shapes[shape].threads[i]; i++)
        spawn(shapes[shape].threads[i], i);
}

static void catch_signals(char **arguments)
{
    (void)arguments;
    for (int which = 1; which < SIGRTMAX; which++) {
        if (which != SIGSEGV && which != SIGTERM)
            sigaction(which, &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    printf("{}");
}

/* These three let a test drive the main thread step by step. */
static void open_window(char **arguments)
{
    perfmark_start(arguments[0]);
    printf("{}");
}

static void close_window(char **arguments)
{
    perfmark_end(arguments[0]);
    printf("{}");
}

static void spin(char **arguments)
{
    spin_us(1000 * number(arguments[0]));
    printf("{}");
}

/* time MILLISECONDS */
static void time_rounds(char **arguments)
{
    long start_ns = wall_ns(), first = rounds, first_latency_ns = latency_ns;

    sleep_us(1000 * number(arguments[0]));
    printf("{\"wall_ns\":%ld,\"rounds\":%ld,\"latency_ns\":%ld,\"surprises\":%ld,\"signals\":%ld}",
           wall_ns() - start_ns, rounds - first, latency_ns - first_latency_ns, (long)surprises,
           (long)signals_handled);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"start", 3, start},         {"units", 2, set_units},
                                              {"catch", 0, catch_signals}, {"open", 1, open_window},
                                              {"close", 1, close_window},  {"spin", 1, spin},
                                              {"time", 1, time_rounds},    {0}};

    return workload_main(argc, argv, commands);
}
