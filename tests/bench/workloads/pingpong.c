/* Two processes that pass a byte back and forth through pipes. No markers. */
#include "workload.h"

static int there[2], back[2];
static clockid_t partner_clock;

static long both_cpu_ns(void)
{
    return thread_cpu_ns() + clock_ns(partner_clock);
}

static void pass(char **arguments)
{
    long trips = number(arguments[0]), switches = thread_usage().ru_nvcsw;
    long preemptions = thread_usage().ru_nivcsw, before_ns = both_cpu_ns(), cpu_ns;
    char byte = 0;

    for (long i = 0; i < trips; i++)
        CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
    cpu_ns = both_cpu_ns() - before_ns;
    printf("{\"cpu_ns\":%ld,\"switches\":%ld}", cpu_ns,
           thread_usage().ru_nvcsw - switches + thread_usage().ru_nivcsw - preemptions);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"pass", 1, pass}, {0}};
    pid_t partner;
    char byte;

    CHECK(pipe(there) == 0 && pipe(back) == 0);
    partner = fork();
    CHECK(partner >= 0);
    if (partner == 0) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1)
            CHECK(write(back[1], &byte, 1) == 1);
        return 0;
    }
    CHECK(clock_getcpuclockid(partner, &partner_clock) == 0);
    return workload_main(argc, argv, commands);
}
