/* Spends its time in each kind of native code. Build it with library.c, or link it to that. */
#include <signal.h>
#include <sys/mman.h>

#include "workload.h"

void library_entry(void (*work)(void));

static long duration_us;
static volatile long calls; /* counted after each call, so that none becomes a jump */

static __attribute__((noinline)) void burn(void)
{
    spin_us(duration_us);
    calls++;
}

static inline __attribute__((always_inline)) void inlined(void)
{
    burn();
    calls++;
}

static void call_library(char **arguments)
{
    duration_us = number(arguments[0]);
    library_entry(burn);
    printf("{}");
}

static void handler(int signal_number)
{
    inlined();
    calls += signal_number;
}

static void interrupt(char **arguments)
{
    duration_us = number(arguments[0]);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL) == 0 &&
          raise(SIGUSR1) == 0);
    printf("{}");
}

static void read_clock(char **arguments)
{
    for (long end_ns = thread_cpu_ns() + number(arguments[0]) * 1000; thread_cpu_ns() < end_ns;)
        for (int i = 0; i < 10000; i++)
            wall_ns();
    printf("{}");
}

/* Keeps a frame pointer, and calls its argument. */
#ifdef __aarch64__
static const unsigned int generated[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd,
                                         0xd65f03c0};
#else
static const unsigned char generated[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
static char *code;

static void compile(char **arguments)
{
    (void)arguments;
    code = mmap(NULL, sizeof(generated), PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, generated, sizeof(generated));
    __builtin___clear_cache(code, code + sizeof(generated));
    printf("{\"start\": %lu, \"size\": %zu}", (unsigned long)code, sizeof(generated));
}

static void call_compiled(char **arguments)
{
    duration_us = number(arguments[0]);
    ((void (*)(void (*)(void)))code)(burn);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"library", 1, call_library}, {"signal", 1, interrupt},       {"clock", 1, read_clock},
        {"compile", 0, compile},      {"compiled", 1, call_compiled}, {0},
    };

    return workload_main(argc, argv, commands);
}
