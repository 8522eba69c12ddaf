/* Windows that cause a known number of events. */
#include <perfmark.h>
#include <sched.h>
#include <sys/mman.h>

#include "workload.h"

#define LOOP_INSTRUCTIONS 2

/* Retires exactly LOOP_INSTRUCTIONS instructions, one of them a branch, in each round. */
static void loop(long rounds)
{
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

static void pin(long cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
}

struct looper {
    const char *tag;
    long windows, instructions;
    pid_t id;
    pthread_t thread;
};

static void *run_looper(void *argument)
{
    struct looper *looper = argument;

    looper->id = gettid();
    for (long i = 0; i < looper->windows; i++) {
        perfmark_start(looper->tag);
        loop(looper->instructions / LOOP_INSTRUCTIONS);
        perfmark_end(looper->tag);
    }
    return NULL;
}

/* loops TAG WINDOWS INSTRUCTIONS INSTRUCTIONS: two threads at once. Prints their ids. */
static void run_loops(char **arguments)
{
    struct looper loopers[2];

    for (int i = 0; i < 2; i++) {
        loopers[i] = (struct looper){.tag = arguments[0],
                                     .windows = number(arguments[1]),
                                     .instructions = number(arguments[2 + i])};
        CHECK(pthread_create(&loopers[i].thread, NULL, run_looper, &loopers[i]) == 0);
    }
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(loopers[i].thread, NULL) == 0);
    printf("[%d, %d]", loopers[0].id, loopers[1].id);
}

/* touch TAG PAGES: one window with a minor fault for each page. */
static void run_touch(char **arguments)
{
    long page_bytes = sysconf(_SC_PAGESIZE), bytes = number(arguments[1]) * page_bytes;
    volatile char *block =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rusage before, after;

    CHECK(block != MAP_FAILED);
    madvise((void *)block, bytes, MADV_NOHUGEPAGE);
    before = thread_usage();
    perfmark_start(arguments[0]);
    for (long at = 0; at < bytes; at += page_bytes)
        block[at] = 1;
    perfmark_end(arguments[0]);
    after = thread_usage();
    CHECK(munmap((void *)block, bytes) == 0);
    printf("{\"minor\": %ld, \"major\": %ld}", after.ru_minflt - before.ru_minflt,
           after.ru_majflt - before.ru_majflt);
}

/* hop TAG COUNT CPU CPU: one window that moves between the two CPUs that many times. */
static void run_hop(char **arguments)
{
    pin(number(arguments[3]));
    perfmark_start(arguments[0]);
    for (long i = 0; i < number(arguments[1]); i++)
        pin(number(arguments[2 + i % 2]));
    perfmark_end(arguments[0]);
    printf("{}");
}

static long switches(void)
{
    struct rusage usage = thread_usage();

    return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* nap TAG COUNT MICROSECONDS: one window that sleeps and then spins that long, COUNT times. */
static void run_nap(char **arguments)
{
    long outer = switches(), inner, cpu_ns;

    perfmark_start(arguments[0]);
    inner = switches();
    cpu_ns = thread_cpu_ns();
    for (long i = 0; i < number(arguments[1]); i++) {
        sleep_us(number(arguments[2]));
        spin_us(number(arguments[2]));
    }
    cpu_ns = thread_cpu_ns() - cpu_ns;
    inner = switches() - inner;
    perfmark_end(arguments[0]);
    printf("{\"cpu_ns\": %ld, \"switches_inside\": %ld, \"switches_around\": %ld}", cpu_ns, inner,
           switches() - outer);
}

/* pin CPU */
static void run_pin(char **arguments)
{
    pin(number(arguments[0]));
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"loops", 4, run_loops}, {"touch", 2, run_touch}, {"hop", 4, run_hop},
        {"nap", 3, run_nap},     {"pin", 1, run_pin},     {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
