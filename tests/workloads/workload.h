/*
 * The C side of the line protocol in tests/e2e/harness/workload.py, and the clocks by which
 * workloads measure themselves. Also compiles as C++.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define WORKLOAD_WORDS_MAX 16
#define WORKLOAD_LINE_MAX 4096

#define CHECK(condition) workload_check(!!(condition), #condition)

/* `run` gets exactly `argument_count` words, and prints one JSON value with no newline. */
struct command {
    const char *name;
    int argument_count;
    void (*run)(char **arguments);
};

static inline void workload_check(int holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "workload: %s does not hold (errno %d)\n", condition, errno);
        _exit(1);
    }
}

static inline long number(const char *word)
{
    return strtol(word, NULL, 10);
}

static inline long clock_ns(clockid_t clock)
{
    struct timespec now;

    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline long wall_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline long thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline struct rusage thread_usage(void)
{
    struct rusage usage;

    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage;
}

/* Uses at least that much of this thread's CPU time, nearly all in user mode. */
static inline void spin_us(long duration_us)
{
    if (duration_us == 0)
        return;
    for (long end_ns = thread_cpu_ns() + duration_us * 1000; thread_cpu_ns() < end_ns;) {
        for (volatile int i = 0; i < 10000; i = i + 1)
            continue;
    }
}

static inline void sleep_us(long duration_us)
{
    struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000};

    while (nanosleep(&left, &left) != 0)
        CHECK(errno == EINTR);
}

static inline void workload_obey(const struct command *commands, char *line)
{
    char *words[WORKLOAD_WORDS_MAX];
    int count = 0;

    for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
        CHECK(count < WORKLOAD_WORDS_MAX);
        words[count++] = word;
    }
    CHECK(count > 0);
    while (commands->name && strcmp(commands->name, words[0]) != 0)
        commands++;
    CHECK(commands->name && commands->argument_count == count - 1);
    commands->run(words + 1);
    putchar('\n');
    fflush(stdout);
}

/* Obeys stdin until it ends. `commands` ends with a null name. */
static inline void workload_serve(const struct command *commands)
{
    char line[WORKLOAD_LINE_MAX];

    while (fgets(line, sizeof(line), stdin))
        workload_obey(commands, line);
}

/* With arguments, obeys each as a line and returns at once, which suits `perfctl run`. */
static inline int workload_main(int argc, char **argv, const struct command *commands)
{
    for (int i = 1; i < argc; i++)
        workload_obey(commands, argv[i]);
    if (argc == 1) {
        puts("ready");
        fflush(stdout);
        workload_serve(commands);
    }
    return 0;
}
