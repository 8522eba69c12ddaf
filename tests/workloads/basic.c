/* Markers on the main thread, one command at a time. */
#include <perfmark.h>

#include "workload.h"

static void print_windows(char **arguments, void (*work)(long duration_us))
{
    long count = number(arguments[1]);
    long wall_before_ns = wall_ns();
    long cpu_before_ns = thread_cpu_ns();

    for (long i = 0; i < count; i++) {
        perfmark_start(arguments[0]);
        work(number(arguments[2]));
        perfmark_end(arguments[0]);
    }

    long cpu_ns = thread_cpu_ns() - cpu_before_ns;

    printf("{\"id\": %d, \"count\": %ld, \"cpu_ns\": %ld, \"wall_ns\": %ld}", gettid(), count,
           cpu_ns, wall_ns() - wall_before_ns);
}

/* spin TAG COUNT MICROSECONDS */
static void run_spin(char **arguments)
{
    print_windows(arguments, spin_us);
}

/* sleep TAG COUNT MICROSECONDS */
static void run_sleep(char **arguments)
{
    print_windows(arguments, sleep_us);
}

/* work MICROSECONDS: spins with no marker. */
static void run_work(char **arguments)
{
    long before_ns = thread_cpu_ns();

    spin_us(number(arguments[0]));
    printf("{\"cpu_ns\": %ld}", thread_cpu_ns() - before_ns);
}

/* start, end, point or label TEXT: one marker, and the clocks just after it. */
static void print_clocks(void)
{
    printf("{\"cpu_ns\": %ld, \"wall_ns\": %ld}", thread_cpu_ns(), wall_ns());
}

static void run_start(char **arguments)
{
    perfmark_start(arguments[0]);
    print_clocks();
}

static void run_end(char **arguments)
{
    perfmark_end(arguments[0]);
    print_clocks();
}

static void run_point(char **arguments)
{
    perfmark_point(arguments[0]);
    print_clocks();
}

static void run_label(char **arguments)
{
    perfmark_label(arguments[0]);
    print_clocks();
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"spin", 3, run_spin},   {"sleep", 3, run_sleep}, {"work", 1, run_work},
        {"start", 1, run_start}, {"end", 1, run_end},     {"point", 1, run_point},
        {"label", 1, run_label}, {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
