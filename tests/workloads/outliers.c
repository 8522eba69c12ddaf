/* Requests, some of them slow in a known way, each timed by the workload's own clocks. */
#include <perfmark.h>

#include "workload.h"

/* requests TAG COUNT SPIN_US SLEEP_US: each spins in "parse", and sleeps in two of "query". */
static void run_requests(char **arguments)
{
    putchar('[');
    for (long i = 0; i < number(arguments[1]); i++) {
        long unix_ns = clock_ns(CLOCK_REALTIME), outer_ns = wall_ns(), inner_ns;

        perfmark_start(arguments[0]);
        inner_ns = wall_ns();
        perfmark_start("parse");
        spin_us(number(arguments[2]));
        perfmark_end("parse");
        for (int query = 0; query < 2; query++) {
            perfmark_start("query");
            if (number(arguments[3]))
                sleep_us(number(arguments[3]) / 2);
            perfmark_end("query");
        }
        inner_ns = wall_ns() - inner_ns;
        perfmark_end(arguments[0]);
        printf("%s{\"unix_ns\": %ld, \"inner_ns\": %ld, \"outer_ns\": %ld}", i ? ", " : "", unix_ns,
               inner_ns, wall_ns() - outer_ns);
    }
    putchar(']');
}

/* receive FROM: a window that reads a byte. */
static void run_receive(char **arguments)
{
    char byte;

    perfmark_start("wait");
    CHECK(read(number(arguments[0]), &byte, 1) == 1);
    perfmark_end("wait");
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"requests", 4, run_requests}, {"receive", 1, run_receive}, {0}};

    return workload_main(argc, argv, commands);
}
