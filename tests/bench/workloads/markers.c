/* C markers in the patterns that the benchmark needs. */
#include <perfmark.h>

#include "workload.h"

#define TAG_BYTES 40

static long load_tags;

/* The barrier keeps the loop when the markers are compiled out. Answers with its CPU time. */
static void send_windows(char **arguments)
{
    long count = number(arguments[0]), before_ns = thread_cpu_ns();

    for (long i = 0; i < count; i++) {
        perfmark_start("window");
        __asm__ __volatile__("" ::: "memory");
        perfmark_end("window");
    }
    printf("%ld", thread_cpu_ns() - before_ns);
}

static void send_window(long tag_number, long busy_ns, long asleep_us)
{
    char tag[TAG_BYTES];

    snprintf(tag, sizeof(tag), "GET /api/route/%ld", tag_number);
    perfmark_start(tag);
    for (long end_ns = wall_ns() + busy_ns; wall_ns() < end_ns;)
        continue;
    if (asleep_us)
        sleep_us(asleep_us);
    perfmark_end(tag);
}

/* 30 windows of each tag, from about 1 us to 4 ms long. Answers with their number. */
static void send_tags(char **arguments)
{
    long tags = number(arguments[0]), sent = 0;

    for (long tag = 0; tag < tags; tag++) {
        for (long i = 1; i <= 26; i++, sent++)
            send_window(tag, 30000 / i - 1000, 0);
        for (long asleep_us = 60; asleep_us < 4000; asleep_us *= 4, sent++)
            send_window(tag, 0, asleep_us);
    }
    printf("%ld", sent);
}

/* The same with 300 of each, which are spread over many buckets of a histogram. */
static void send_busy_tags(char **arguments)
{
    long tags = number(arguments[0]), sent = 0;

    for (long tag = 0; tag < tags; tag++) {
        for (long i = 1; i <= 250; i++, sent++)
            send_window(tag, 250000 / i - 1000, 0);
        for (long i = 1; i <= 50; i++, sent++)
            send_window(tag, 0, 4000 / i - 60);
    }
    printf("%ld", sent);
}

static void *run_load(void *unused)
{
    unsigned seed = gettid();

    for (;;) {
        for (long tag = 0; tag < load_tags; tag++)
            send_window(tag, 200000 / (1 + rand_r(&seed) % 200), 0);
        sleep_us(20000);
    }
    return unused;
}

/* Starts threads that go through their tags every 20 ms, until the process ends. */
static void start_load(char **arguments)
{
    pthread_t thread;

    load_tags = number(arguments[1]);
    for (long i = number(arguments[0]); i > 0; i--)
        CHECK(pthread_create(&thread, NULL, run_load, NULL) == 0);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"windows", 1, send_windows},
                                              {"tags", 1, send_tags},
                                              {"busy-tags", 1, send_busy_tags},
                                              {"load", 2, start_load},
                                              {0}};

    return workload_main(argc, argv, commands);
}
