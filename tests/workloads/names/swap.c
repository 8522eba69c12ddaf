/* Loads libraries in turn at one address, and renames a thread. With WORK, it is such a library. */
#include "workload.h"

#ifdef WORK

/* Returns the CPU time that it took. */
static __attribute__((noinline)) long WORK(long duration_us)
{
    long start_ns = thread_cpu_ns(), now_ns = start_ns;

    for (; now_ns < start_ns + duration_us * 1000; now_ns = thread_cpu_ns())
        for (volatile int i = 0; i < 10000; i++)
            continue;
    return now_ns - start_ns;
}

long (*const work)(long duration_us) = WORK;

#else

#include <dlfcn.h>
#include <fcntl.h>
#include <perfmark.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

static long (*place)(long duration_us);
static void *held;
static volatile long calls; /* counted after each call, so that none becomes a jump */

static long run_library(const char *path, long duration_us)
{
    void *library = held ? held : dlopen(path, RTLD_NOW);
    long (*const *work)(long) = library ? dlsym(library, "work") : NULL;
    long used_ns;

    CHECK(work && (!place || place == *work));
    place = *work;
    used_ns = place(duration_us);
    CHECK(dlclose(library) == 0);
    held = NULL;
    return used_ns;
}

/* A sample's caller says which library truly ran. */
static __attribute__((noinline)) long call_first(const char *path, long duration_us)
{
    return run_library(path, duration_us) + calls;
}

static __attribute__((noinline)) long call_second(const char *path, long duration_us)
{
    return run_library(path, 3 * duration_us) + calls;
}

static const char *copy(const char *from, const char *to)
{
    int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);

    CHECK(in >= 0 && out >= 0 && sendfile(out, in, NULL, 1 << 30) > 0);
    close(in);
    close(out);
    return to;
}

static void hold(char **arguments)
{
    CHECK(held = dlopen(arguments[0], RTLD_NOW));
    printf("{}");
}

/* swap FIRST SECOND ROUNDS MICROSECONDS */
static void swap(char **arguments)
{
    long first_ns = 0, second_ns = 0;

    for (long i = 0; i < number(arguments[2]); i++) {
        first_ns += call_first(arguments[0], number(arguments[3]));
        second_ns += call_second(arguments[1], number(arguments[3]));
    }
    printf("{\"first_ns\": %ld, \"second_ns\": %ld}", first_ns, second_ns);
}

/* Likewise, but each is written over one file, the last argument. */
static void overwrite(char **arguments)
{
    for (long i = 0; i < number(arguments[2]); i++) {
        call_first(copy(arguments[0], arguments[4]), number(arguments[3]));
        call_second(copy(arguments[1], arguments[4]), number(arguments[3]));
    }
    printf("{}");
}

static void storm(char **arguments)
{
    for (long i = 0; i < number(arguments[0]); i++)
        CHECK(munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
    printf("{}");
}

/* as NAME MICROSECONDS: a window with that tag, under that name. */
static void work_as(char **arguments)
{
    long start_ns = thread_cpu_ns();

    CHECK(pthread_setname_np(pthread_self(), arguments[0]) == 0);
    perfmark_start(arguments[0]);
    spin_us(number(arguments[1]));
    perfmark_end(arguments[0]);
    printf("{\"cpu_ns\": %ld}", thread_cpu_ns() - start_ns);
}

static void name(char **arguments)
{
    CHECK(pthread_setname_np(pthread_self(), arguments[0]) == 0);
    printf("{}");
}

static void label(char **arguments)
{
    perfmark_label(arguments[0]);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"hold", 1, hold},  {"swap", 4, swap},   {"overwrite", 5, overwrite}, {"storm", 1, storm},
        {"as", 2, work_as}, {"label", 1, label}, {"name", 1, name},           {0},
    };

    return workload_main(argc, argv, commands);
}

#endif
