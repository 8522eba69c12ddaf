/* Threads that wait for a CPU before their windows, and read from the kernel for how long. */
#include <perfmark.h>
#include <sched.h>

#include "workload.h"

#define ROUNDS 5

struct queue {
    const char *since;
    long least_ns, most_ns;
};

static long run_delay_ns(void)
{
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    char line[128];

    CHECK(file && fgets(line, sizeof(line), file));
    fclose(file);
    return number(strchr(line, ' '));
}

/* The queue began when the kernel's total was between these two. */
static void open_late(struct queue *queue, long earliest_ns, long latest_ns)
{
    while (run_delay_ns() - latest_ns < 10000000)
        sched_yield();
    queue->least_ns += run_delay_ns() - latest_ns;
    perfmark_start(queue->since);
    queue->most_ns += run_delay_ns() - earliest_ns;
    perfmark_start("inner");
    spin_us(5000);
    perfmark_end("inner");
}

static void *be_born(void *queue)
{
    open_late(queue, 0, 0);
    perfmark_end("birth");
    return NULL;
}

static void run(char **arguments)
{
    struct queue queue = {.since = arguments[0]};
    long earliest_ns, latest_ns;
    pthread_t thread;

    for (int round = 0; round < ROUNDS; round++) {
        if (strcmp(queue.since, "birth") == 0) {
            CHECK(pthread_create(&thread, NULL, be_born, &queue) == 0);
            CHECK(pthread_join(thread, NULL) == 0);
            continue;
        }
        perfmark_start("earlier");
        spin_us(5000);
        earliest_ns = run_delay_ns();
        perfmark_end("earlier");
        if (strcmp(queue.since, "wake") == 0) {
            spin_us(5000);
            earliest_ns = run_delay_ns();
            sleep_us(10000);
        }
        latest_ns = run_delay_ns();
        open_late(&queue, earliest_ns, latest_ns);
        perfmark_end(queue.since);
    }
    printf("{\"count\": %d, \"least_ns\": %ld, \"most_ns\": %ld}", ROUNDS, queue.least_ns,
           queue.most_ns);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"queue", 1, run}, {0}};

    return workload_main(argc, argv, commands);
}
