/* USDT probes of another provider than perfmark, which fire only while their semaphores are raised.
 */
#include <dlfcn.h>
#include <sys/wait.h>

#include "workload.h"

#define SEMAPHORE(name)                                                                            \
    volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))
#define FIRE(name)                                                                                 \
    do {                                                                                           \
        if (shop_##name##_semaphore)                                                               \
            __asm__ volatile("1: nop\n"                                                            \
                             ".pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"             \
                             ".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"                          \
                             "2: .8byte 1b, 0, shop_" #name "_semaphore\n"                         \
                             ".asciz \"shop\", \"" #name "\", \"\"\n"                              \
                             "3: .balign 4\n.popsection");                                         \
    } while (0)

SEMAPHORE(order__start);
SEMAPHORE(order__done);
SEMAPHORE(ship);

#ifdef FLOOD
__asm__(".pushsection .note.stapsdt, \"\", \"note\"\n.rept 65536\n"
        ".4byte 8, 24, 3\n.asciz \"stapsdt\"\n.8byte 0, 0, 0\n.endr\n.popsection");
#endif

static volatile long sink;

/* With `failing` at 1, this order never ends; at 2, the one inside it, and so on. */
static __attribute__((noinline)) void order(long depth, long failing, long duration_us)
{
    FIRE(order__start);
    spin_us(duration_us);
    if (depth > 1)
        order(depth - 1, failing - 1, duration_us);
    if (failing != 1)
        FIRE(order__done);
    sink = depth;
}

static void orders(char **arguments)
{
    long start_ns = thread_cpu_ns();

    for (long i = 0; i < number(arguments[0]); i++) {
        order(number(arguments[1]), number(arguments[2]), number(arguments[3]));
        FIRE(ship);
    }
    printf("{\"cpu_ns\": %ld}", thread_cpu_ns() - start_ns);
}

static void semaphores(char **arguments)
{
    (void)arguments;
    printf("[%d, %d, %d]", shop_order__start_semaphore, shop_order__done_semaphore,
           shop_ship_semaphore);
}

/* A child that ends at once. */
static void child(char **arguments)
{
    pid_t pid = fork();

    (void)arguments;
    if (pid == 0)
        _exit(0);
    CHECK(waitpid(pid, NULL, 0) == pid);
    printf("{}");
}

/* The child answers from now on. */
static void hand_over(char **arguments)
{
    pid_t pid = fork();

    (void)arguments;
    if (pid != 0)
        _exit(waitpid(pid, NULL, 0) != pid);
    printf("{\"pid\": %d}", getpid());
}

/* It begins anew, and says "ready" again. */
static void again(char **arguments)
{
    (void)arguments;
    CHECK(execl("/proc/self/exe", "probes", NULL) == 0);
}

#ifndef STATIC
/* library PATH: this program, built as a library, says "ready" and answers from now on. */
static void library(char **arguments)
{
    void *handle = dlopen(arguments[0], RTLD_NOW);

    CHECK(handle);
    exit(((int (*)(int, char **))dlsym(handle, "main"))(1, NULL));
}
#endif

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"orders", 4, orders},
                                              {"semaphores", 0, semaphores},
                                              {"child", 0, child},
                                              {"fork", 0, hand_over},
                                              {"exec", 0, again},
#ifndef STATIC
                                              {"library", 1, library},
#endif
                                              {0}};

    return workload_main(argc, argv, commands);
}
