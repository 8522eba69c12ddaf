/* Two threads on one CPU that pass a byte back and forth, and so do little but switch. */
#include <perfmark.h>
#include <pthread.h>
#include <sched.h>

#include "workload.h"

static int there[2], back[2];

static void *echo(void *unused)
{
    char byte;

    while (read(there[0], &byte, 1) == 1)
        CHECK(write(back[1], &byte, 1) == 1);
    return unused;
}

/* pass WINDOWS MICROSECONDS: gives the time of each window, and this thread's CPU time in all. */
static void run_pass(char **arguments)
{
    long cpu_ns = 0;
    char byte = 0;

    printf("{\"walls_ns\": ");
    for (long i = 0; i < number(arguments[0]); i++) {
        long began_ns, before_ns, took_ns;

        perfmark_start("w");
        began_ns = wall_ns();
        before_ns = thread_cpu_ns();
        do {
            CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
            took_ns = wall_ns() - began_ns;
        } while (took_ns < 1000 * number(arguments[1]));
        cpu_ns += thread_cpu_ns() - before_ns;
        perfmark_end("w");
        printf("%c%ld", i ? ',' : '[', took_ns);
    }
    printf("], \"cpu_ns\": %ld}", cpu_ns);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"pass", 2, run_pass}, {NULL, 0, NULL}};
    pthread_t partner;
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    CHECK(pthread_create(&partner, NULL, echo, NULL) == 0);
    return workload_main(argc, argv, commands);
}
