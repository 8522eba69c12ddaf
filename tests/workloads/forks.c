/* Windows whose work is done by threads that they create. */
#include <pthread.h>

#include <perfmark.h>

#include "workload.h"

#define CHILDREN 3
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noinline, noclone))
#endif

static long duration_us;
static pthread_barrier_t closed;

NAMED static void inside(void)
{
    spin_us(duration_us);
    __asm__ volatile("");
}

NAMED static void afterwards(void)
{
    spin_us(duration_us + 1);
    __asm__ volatile("");
}

static void *child(void *used_ns)
{
    perfmark_start("query");
    inside();
    perfmark_end("query");
    *(long *)used_ns = thread_cpu_ns();
    return NULL;
}

static void *straggler(void *unused)
{
    perfmark_label("straggler");
    pthread_barrier_wait(&closed);
    afterwards();
    return unused;
}

/* Takes the work of each child. The last one sleeps through the window and as long again. */
static void fan_out(char **arguments)
{
    long used_ns[CHILDREN], all_ns = 0, start_ns = wall_ns(), inside_ns;
    pthread_t children[CHILDREN], last;

    duration_us = number(arguments[0]);
    CHECK(pthread_barrier_init(&closed, NULL, 2) == 0);
    perfmark_start("request");
    CHECK(pthread_create(&last, NULL, straggler, NULL) == 0);
    for (int i = 0; i < CHILDREN; i++)
        CHECK(pthread_create(&children[i], NULL, child, &used_ns[i]) == 0);
    for (int i = 0; i < CHILDREN; i++) {
        CHECK(pthread_join(children[i], NULL) == 0);
        all_ns += used_ns[i];
    }
    perfmark_end("request");
    inside_ns = wall_ns() - start_ns;
    sleep_us(inside_ns / 1000);
    pthread_barrier_wait(&closed);
    CHECK(pthread_join(last, NULL) == 0);
    printf("{\"cpu_ns\":%ld,\"wall_ns\":%ld}", all_ns, inside_ns);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"fan-out", 1, fan_out}, {0}};

    return workload_main(argc, argv, commands);
}
