/* Windows so short that their markers cost more than the guard allows. Load.hs is its twin. */
#include <perfmark.h>

#include "workload.h"

#define BATCH 100
#define SHORT_PER_LONG 49

static void short_work(void)
{
    for (int i = 0; i < 8; i++)
        thread_cpu_ns();
}

static void short_windows(int count)
{
    for (int i = 0; i < count; i++) {
        perfmark_start("w");
        short_work();
        perfmark_end("w");
    }
}

/* pace BATCHES: the same work with markers and without, in turns. */
static void run_pace(char **arguments)
{
    long batches = number(arguments[0]), extra_ns = 0, began_ns = wall_ns();

    for (long batch = 0; batch < batches; batch++) {
        long before_ns = thread_cpu_ns(), between_ns;

        short_windows(BATCH);
        between_ns = thread_cpu_ns();
        for (int i = 0; i < BATCH; i++)
            short_work();
        extra_ns += 2 * between_ns - before_ns - thread_cpu_ns();
    }
    printf("{\"markers\": %ld, \"extra_ns\": %ld, \"wall_ns\": %ld}", batches * 2 * BATCH, extra_ns,
           wall_ns() - began_ns);
}

/* mix COUNT MICROSECONDS: one window in 50 is long. Gives the CPU time of each long one. */
static void run_mix(char **arguments)
{
    for (long i = 0; i < number(arguments[0]); i++) {
        long before_ns, cpu_ns;

        short_windows(SHORT_PER_LONG);
        perfmark_start("w");
        before_ns = thread_cpu_ns();
        spin_us(number(arguments[1]));
        cpu_ns = thread_cpu_ns() - before_ns;
        perfmark_end("w");
        printf("%c%ld", i ? ',' : '[', cpu_ns);
    }
    printf("]");
}

/* start TAG, end TAG */
static void run_start(char **arguments)
{
    perfmark_start(arguments[0]);
    printf("{}");
}

static void run_end(char **arguments)
{
    perfmark_end(arguments[0]);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"pace", 1, run_pace}, {"mix", 2, run_mix}, {"start", 1, run_start},
        {"end", 1, run_end},   {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
