/* A process that times its own forks, or keeps a crowd of sleeping children. No markers. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define CROWD_MAX 4096
#define REST_US 200

static pid_t crowd[CROWD_MAX];
static long crowd_size;

/* crowd COUNT: they map what this process maps, the loader and libc included, and end with it. */
static void run_crowd(char **arguments)
{
    pid_t parent = getpid();

    CHECK(number(arguments[0]) <= CROWD_MAX);
    while (crowd_size < number(arguments[0])) {
        pid_t child = fork();

        CHECK(child >= 0);
        if (child == 0) {
            CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
            while (getppid() == parent)
                pause();
            _exit(0);
        }
        crowd[crowd_size++] = child;
    }
    printf("{}");
}

/* forks MILLISECONDS */
static void run_forks(char **arguments)
{
    long end_ns = wall_ns() + number(arguments[0]) * 1000000, longest_ns = 0, forks = 0;

    for (long before_ns; (before_ns = wall_ns()) < end_ns; forks++) {
        pid_t child = fork();
        long took_ns;

        if (child == 0)
            _exit(0);
        took_ns = wall_ns() - before_ns;
        if (took_ns > longest_ns)
            longest_ns = took_ns;
        CHECK(child > 0 && waitpid(child, NULL, 0) == child);
        sleep_us(REST_US);
    }
    printf("{\"forks\":%ld,\"longest_ns\":%ld}", forks, longest_ns);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"crowd", 1, run_crowd}, {"forks", 1, run_forks}, {0}};
    int status = workload_main(argc, argv, commands);

    for (long i = 0; i < crowd_size; i++)
        CHECK(kill(crowd[i], SIGKILL) == 0 && waitpid(crowd[i], NULL, 0) == crowd[i]);
    return status;
}
