/* Windows that measure themselves. Each reading is taken both inside and outside the markers. */
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include <perfmark.h>

#include "workload.h"

#define THREADS_MAX 16

struct usage {
    long wall_ns, cpu_ns, faults, switches;
};

struct worker {
    pthread_t thread;
    char label[16];
    long windows, spin_us, pages;
    pid_t id;
    long cpu_ns; /* of its whole life */
    struct usage inside, outside;
};

static void usage_add(struct usage *usage, long sign)
{
    struct rusage now = thread_usage();

    usage->faults += sign * (now.ru_minflt + now.ru_majflt);
    usage->switches += sign * (now.ru_nvcsw + now.ru_nivcsw);
    usage->cpu_ns += sign * thread_cpu_ns();
    usage->wall_ns += sign * wall_ns();
}

static void usage_print(const char *name, const struct usage *usage)
{
    printf("\"%s\": {\"wall_ns\": %ld, \"cpu_ns\": %ld, \"page-faults\": %ld, "
           "\"context-switches\": %ld}",
           name, usage->wall_ns, usage->cpu_ns, usage->faults, usage->switches);
}

static void worker_print(const struct worker *worker)
{
    printf("{\"id\": %d, \"label\": \"%s\", \"cpu_ns\": %ld, ", worker->id, worker->label,
           worker->cpu_ns);
    usage_print("inside", &worker->inside);
    printf(", ");
    usage_print("outside", &worker->outside);
    printf("}");
}

static void window(struct worker *worker, const char *tag)
{
    long page = sysconf(_SC_PAGESIZE);
    size_t size = worker->pages * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    usage_add(&worker->outside, -1);
    perfmark_start(tag);
    usage_add(&worker->inside, -1);
    for (size_t offset = 0; offset < size; offset += page)
        ((volatile char *)memory)[offset] = 1;
    spin_us(worker->spin_us);
    usage_add(&worker->inside, 1);
    perfmark_end(tag);
    usage_add(&worker->outside, 1);
    munmap(memory, size);
}

static void *contend(void *argument)
{
    struct worker *worker = argument;

    worker->id = gettid();
    perfmark_label(worker->label);
    for (long i = 0; i < worker->windows; i++) {
        window(worker, "work");
        spin_us(worker->spin_us / 4); /* must not be billed to a window */
    }
    worker->cpu_ns = thread_cpu_ns();
    return NULL;
}

/* contend THREADS WINDOWS MICROSECONDS: the nth thread spins n times that long in each window. */
static void run_contend(char **arguments)
{
    struct worker workers[THREADS_MAX] = {0};
    long count = number(arguments[0]);

    CHECK(count > 0 && count <= THREADS_MAX);
    for (long i = 0; i < count; i++) {
        snprintf(workers[i].label, sizeof(workers[i].label), "worker-%d", (int)i);
        workers[i].windows = number(arguments[1]);
        workers[i].spin_us = number(arguments[2]) * (i + 1);
        workers[i].pages = 50 * (i + 1);
        CHECK(pthread_create(&workers[i].thread, NULL, contend, &workers[i]) == 0);
    }
    for (long i = 0; i < count; i++) {
        CHECK(pthread_join(workers[i].thread, NULL) == 0);
        printf(i ? ", " : "[");
        worker_print(&workers[i]);
    }
    printf("]");
}

/* samples COUNT: windows of very different sizes, each one listed. */
static void run_samples(char **arguments)
{
    long count = number(arguments[0]);

    printf("[");
    for (long i = 0; i < count; i++) {
        long rank = i * 7919 % count + 1;
        long size = 1 + rank / 20 + 300 / rank;
        struct worker worker = {.id = gettid(), .pages = size, .spin_us = size * 10};

        window(&worker, "sample");
        fputs(i ? ", " : "", stdout);
        worker_print(&worker);
    }
    printf("]");
}

struct neighbour {
    pthread_t thread;
    const char *label;
    void (*step)(void);
    clockid_t clock;
    atomic_int id;
    long cpu_ns;
};

static atomic_bool neighbours_stop;
static int zero_fd;

static void step_in_user_mode(void)
{
    spin_us(100);
}

static void step_in_the_kernel(void)
{
    static char buffer[1 << 20];

    CHECK(read(zero_fd, buffer, sizeof(buffer)) > 0);
}

static void *neighbour_run(void *argument)
{
    struct neighbour *neighbour = argument;

    perfmark_label(neighbour->label);
    neighbour->id = gettid();
    while (!neighbours_stop)
        neighbour->step();
    return NULL;
}

static long timeval_ns(struct timeval time)
{
    return time.tv_sec * 1000000000L + time.tv_usec * 1000L;
}

/* crowd MICROSECONDS: one window, while two threads run from before its start to after its end. */
static void run_crowd(char **arguments)
{
    struct neighbour neighbours[2] = {{.label = "user", .step = step_in_user_mode},
                                      {.label = "system", .step = step_in_the_kernel}};
    struct rusage before, after;

    zero_fd = open("/dev/zero", O_RDONLY);
    neighbours_stop = 0;
    for (struct neighbour *one = neighbours; one < neighbours + 2; one++) {
        CHECK(pthread_create(&one->thread, NULL, neighbour_run, one) == 0);
        CHECK(pthread_getcpuclockid(one->thread, &one->clock) == 0);
        while (!one->id)
            sched_yield();
    }
    spin_us(30000);

    /* Reading a thread's clock also brings its part of the process's clock up to date. */
    for (int i = 0; i < 2; i++)
        neighbours[i].cpu_ns = -clock_ns(neighbours[i].clock);
    getrusage(RUSAGE_SELF, &before);
    long process_ns = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    perfmark_start("crowd");
    spin_us(number(arguments[0]));
    perfmark_end("crowd");
    for (int i = 0; i < 2; i++)
        neighbours[i].cpu_ns += clock_ns(neighbours[i].clock);
    process_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    getrusage(RUSAGE_SELF, &after);

    spin_us(30000);
    neighbours_stop = 1;
    printf("{\"process_cpu_ns\": %ld, \"process_user_ns\": %ld, \"process_system_ns\": %ld, "
           "\"others\": [",
           process_ns, timeval_ns(after.ru_utime) - timeval_ns(before.ru_utime),
           timeval_ns(after.ru_stime) - timeval_ns(before.ru_stime));
    for (int i = 0; i < 2; i++) {
        CHECK(pthread_join(neighbours[i].thread, NULL) == 0);
        printf("%s{\"id\": %d, \"label\": \"%s\", \"cpu_ns\": %ld}", i ? ", " : "",
               neighbours[i].id, neighbours[i].label, neighbours[i].cpu_ns);
    }
    printf("]}");
    close(zero_fd);
}

/* empty OUTER INNER: that many "outer" windows, each of nothing but that many "empty" ones. */
static void run_empty(char **arguments)
{
    long inner = number(arguments[1]);

    for (long outer = number(arguments[0]); outer > 0; outer--) {
        perfmark_start("outer");
        for (long i = 0; i < inner; i++) {
            perfmark_start("empty");
            perfmark_end("empty");
        }
        perfmark_end("outer");
    }
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"contend", 3, run_contend},
        {"samples", 1, run_samples},
        {"crowd", 1, run_crowd},
        {"empty", 2, run_empty},
        {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
