/* Code with known shares of the time, for stack profiles. It is built without frame pointers. */
#include <sys/mman.h>

#include <perfmark.h>

#include "workload.h"

#define OWN_FRAME __attribute__((noinline, used))
#define STEPS_PER_CLOCK_READ 40000
#define PAGE_BYTES 4096

static volatile unsigned long sink;

/* Nearly all of the time is the caller's own. Returns what it took. */
static inline __attribute__((always_inline)) long burn(long duration_us, unsigned long factor)
{
    long start_ns, used_ns;

    if (duration_us < 0)
        return 0;
    start_ns = thread_cpu_ns();
    do {
        for (int i = 0; i < STEPS_PER_CLOCK_READ; i++)
            sink = sink * factor + 1;
        used_ns = thread_cpu_ns() - start_ns;
    } while (used_ns < duration_us * 1000);
    return used_ns;
}

static struct {
    long heavy_ns, light_ns, outside_ns;
} used;

static OWN_FRAME void heavy(long duration_us)
{
    used.heavy_ns += burn(duration_us, 3);
}

static OWN_FRAME void light(long duration_us)
{
    used.light_ns += burn(duration_us, 5);
}

static OWN_FRAME void outside(long duration_us)
{
    used.outside_ns += burn(duration_us, 7);
}

/* The increments keep these from being tail calls. */
static OWN_FRAME void parse(long duration_us)
{
    heavy(duration_us);
    sink++;
}

static OWN_FRAME void render(long duration_us)
{
    light(duration_us);
    sink++;
}

static OWN_FRAME void handle(long heavy_us, long light_us)
{
    perfmark_start("request");
    if (heavy_us)
        parse(heavy_us);
    if (light_us)
        render(light_us);
    perfmark_end("request");
}

static void print_used(void)
{
    printf("{\"heavy_ns\": %ld, \"light_ns\": %ld, \"outside_ns\": %ld}", used.heavy_ns,
           used.light_ns, used.outside_ns);
    memset(&used, 0, sizeof(used));
}

/* split ROUNDS MICROSECONDS: 3 and 1 of that time inside a window, and 2 outside. */
static void split(char **arguments)
{
    long unit_us = number(arguments[1]);

    for (long round = number(arguments[0]); round > 0; round--) {
        handle(3 * unit_us, unit_us);
        outside(2 * unit_us);
    }
    print_used();
}

static OWN_FRAME void early(long period_ns)
{
    while (clock_ns(CLOCK_MONOTONIC) % period_ns < period_ns / 4)
        sink++;
}

static OWN_FRAME void late(long period_ns)
{
    while (clock_ns(CLOCK_MONOTONIC) % period_ns >= period_ns / 4)
        sink++;
}

/* beat ROUNDS NANOSECONDS: the first quarter of each such period of the clock, and the rest. */
static void beat(char **arguments)
{
    long period_ns = number(arguments[1]);

    for (long round = number(arguments[0]); round > 0; round--) {
        early(period_ns);
        late(period_ns);
    }
    print_used();
}

/* brief ROUNDS: windows and calls with next to nothing in them. */
static void brief(char **arguments)
{
    for (long round = number(arguments[0]); round > 0; round--)
        handle(-1, -1);
    print_used();
}

static OWN_FRAME void doze(long duration_us)
{
    sleep_us(duration_us);
    sink++;
}

/* rare ROUNDS MICROSECONDS: nine windows of light work, and one that works hard and then waits. */
static void rare(char **arguments)
{
    for (long round = number(arguments[0]); round > 0; round--) {
        for (int i = 0; i < 9; i++)
            handle(0, 3000);
        perfmark_start("request");
        parse(30000);
        doze(number(arguments[1]));
        perfmark_end("request");
    }
    print_used();
}

/* wait ROUNDS MICROSECONDS: windows that work for that long, and sleep three times as long. */
static void work_and_wait(char **arguments)
{
    long blocked_ns = 0;

    for (long round = number(arguments[0]); round > 0; round--) {
        perfmark_start("request");
        render(number(arguments[1]));
        blocked_ns -= wall_ns();
        doze(3 * number(arguments[1]));
        blocked_ns += wall_ns();
        perfmark_end("request");
    }
    printf("{\"light_ns\": %ld, \"slept_ns\": %ld}", used.light_ns, blocked_ns);
    used.light_ns = 0;
}

static void *labelled(void *label)
{
    perfmark_label(label);
    if (strcmp(label, "parser") == 0)
        parse(100000);
    else
        render(100000);
    return NULL;
}

static void two_threads(char **arguments)
{
    pthread_t threads[2];

    (void)arguments;
    CHECK(pthread_create(&threads[0], NULL, labelled, "parser") == 0);
    CHECK(pthread_create(&threads[1], NULL, labelled, "renderer") == 0);
    CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
    print_used();
}

static OWN_FRAME void descend(long depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        heavy(100000);
    sink++;
}

/* Most of its frame is never touched, and so cannot be read. */
static OWN_FRAME void roomy(long depth)
{
    volatile char buffer[16 * PAGE_BYTES];

    buffer[0] = 1;
    descend(depth);
    sink += buffer[0];
}

/* deep DEPTH */
static void deep(char **arguments)
{
    roomy(number(arguments[0]));
    print_used();
}

static OWN_FRAME void touch_pages(long count)
{
    volatile char *pages =
        mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(pages != MAP_FAILED);
    madvise((void *)pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
    for (long page = 0; page < count; page++)
        pages[page * PAGE_BYTES] = 1;
    munmap((void *)pages, count * PAGE_BYTES);
}

/* faults ROUNDS: page faults in one function, and far more time in another. */
static void faults(char **arguments)
{
    long before = thread_usage().ru_minflt;

    for (long round = number(arguments[0]); round > 0; round--) {
        touch_pages(200);
        heavy(2000);
    }
    printf("{\"faults\": %ld}", thread_usage().ru_minflt - before);
}

/* exec PROGRAM: it says "ready" in place of an answer. */
static void replace(char **arguments)
{
    CHECK(execl(arguments[0], arguments[0], NULL) == 0);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"split", 2, split},         {"brief", 1, brief},
        {"rare", 2, rare},           {"wait", 2, work_and_wait},
        {"threads", 0, two_threads}, {"deep", 1, deep},
        {"faults", 1, faults},       {"exec", 1, replace},
        {"beat", 2, beat},           {0}};

    return workload_main(argc, argv, commands);
}
