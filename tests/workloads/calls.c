/* Functions of every shape, with no markers. Each command answers with a sum of what it computed.
 */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>

#include "workload.h"

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif
#define THREADS_MAX 8
#define SIGNAL_STACK_BYTES (256 * 1024)

/* Exported, so that a stripped build and a library still name them. */
long work(long duration_us), leaf(long value), recurse(long depth), signalled(void);
long tail_near(long duration_us), tail_far(const char *text);
long tail_pointer(long (*function)(long), long value), jumper(long leaves),
    tail_jumper(long leaves);
long choose(long choice, long value), interpret(const unsigned char *code, long value);
long unlikely(long value);
void complain(long value), quit(int status);

static volatile long sink;
static jmp_buf escape;

WHOLE long work(long duration_us)
{
    spin_us(duration_us);
    return sink + 1;
}

long other_name(long duration_us) __attribute__((alias("work")));

WHOLE long leaf(long value)
{
    return value * 3 + 1;
}

WHOLE long recurse(long depth)
{
    long below = depth > 1 ? recurse(depth - 1) : 0;

    sink = below;
    return sink + 1;
}

WHOLE long tail_near(long duration_us)
{
    sink = 0;
    return work(duration_us);
}

WHOLE long tail_far(const char *text)
{
    return strtol(text, NULL, 10);
}

WHOLE long tail_pointer(long (*function)(long), long value)
{
    return function(value);
}

WHOLE long jumper(long leaves)
{
    if (leaves)
        longjmp(escape, 1);
    return 1;
}

WHOLE long tail_jumper(long leaves)
{
    return jumper(leaves);
}

WHOLE long choose(long choice, long value)
{
    switch (choice) {
    case 0:
        return value * 7;
    case 1:
        sink = value;
        return 3;
    case 2:
        return leaf(value);
    case 3:
        return value ^ sink;
    case 4:
        return value << 3;
    case 5:
        return value / 5;
    case 6:
        return value - sink;
    default:
        return 0;
    }
}

WHOLE long interpret(const unsigned char *code, long value)
{
    static const void *const labels[] = {&&add, &&twice, &&stop};

    goto *labels[*code++];
add:
    value += 3;
    goto *labels[*code++];
twice:
    value *= 2;
    goto *labels[*code++];
stop:
    return value;
}

WHOLE __attribute__((cold)) void complain(long value)
{
    sink = value;
}

/* gcc moves the branch, with a return of its own, to unlikely.cold. */
WHOLE long unlikely(long value)
{
    if (value % 3 == 0) {
        complain(value);
        complain(value + 1);
        return sink;
    }
    return leaf(value) + leaf(value + 1);
}

/* gcc makes cloned.constprop.0 of it. */
static __attribute__((noinline)) long cloned(long value, long factor)
{
    sink = value * factor;
    return sink;
}

static inline __attribute__((always_inline)) long inlined(long value)
{
    return value + 1;
}

WHOLE __attribute__((noreturn)) void quit(int status)
{
    exit(status);
}

/* loops jumps to its own entry, tail_if jumps to leaf if its argument is odd, and table holds data.
 */
long loops(long count), tail_if(long value), table(void);
/* It works if the choice is odd, and on each of its three ways returns soon after a branch. */
long branches(long choice, long duration_us);

#define FUNCTION(name, code)                                                                       \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.balign 16\n" #name \
            ":\n" code "\n.size " #name ", . - " #name "\n.popsection")

#ifdef __x86_64__
FUNCTION(loops, "0: dec %rdi; jg 0b; mov $5, %eax; ret");
FUNCTION(tail_if, "test $1, %dil; jnz leaf; xor %eax, %eax; ret");
FUNCTION(table, "mov 0f(%rip), %rax; ret; 0: .quad 0xc3c3c3c3c3c3c3c3");
FUNCTION(branches, "push %rbx; mov %rdi, %rbx; mov %rsi, %rdi; mov %rsi, %rax; test $1, %bl; jz 0f;"
                   "call work; test $2, %bl; jz 0f; neg %rax; pop %rbx; ret; 0: pop %rbx; ret");
#else
FUNCTION(branches, "tst x0, 1; mov x0, x1; b.ne work; ret");
FUNCTION(loops, "0: subs x0, x0, 1; b.gt 0b; mov x0, 5; ret");
FUNCTION(tail_if, "tst x0, 1; b.ne leaf; mov x0, 0; ret");
FUNCTION(table, "ldr x0, 0f; ret; 0: .quad 0xd65f03c0d65f03c0");
#endif

static void shapes(char **arguments)
{
    static const unsigned char code[] = {0, 1, 0, 0, 1, 2};
    unsigned long sum = 0;

    for (long i = 0; i < number(arguments[0]); i++) {
        sum += recurse(5) + tail_near(0) + tail_far("12") + tail_pointer(leaf, i);
        sum += choose(i % 8, i) + interpret(code, i) + unlikely(i) + cloned(i, 9) + inlined(i);
        sum += loops(4) + tail_if(i) + table();
    }
    printf("{\"sum\": %lu}", sum);
}

static void timed(char **arguments)
{
    long start_ns = thread_cpu_ns();

    for (long i = 0; i < number(arguments[0]); i++)
        tail_near(number(arguments[1]));
    printf("{\"cpu_ns\": %ld}", thread_cpu_ns() - start_ns);
}

static void branching(char **arguments)
{
    long start_ns = thread_cpu_ns(), sum = 0;

    for (long i = 0; i < number(arguments[0]); i++)
        sum += branches(i, number(arguments[1]));
    printf("{\"sum\": %ld, \"cpu_ns\": %ld}", sum, thread_cpu_ns() - start_ns);
}

/* One call instruction, so that what escapes and what returns have one depth and return address. */
static void escapes(char **arguments)
{
    static long (*volatile const functions[])(long) = {tail_jumper, jumper, tail_jumper};
    volatile long sum = 0;

    for (volatile long i = 0; i < 3 * number(arguments[0]); i = i + 1) {
        if (setjmp(escape) == 0)
            sum = sum + functions[i % 3](i % 3 == 0);
    }
    printf("{\"sum\": %ld}", sum);
}

static void on_signal(int signal)
{
    sink = recurse(2) + signal;
}

WHOLE long signalled(void)
{
    CHECK(raise(SIGUSR1) == 0);
    return sink;
}

static void *take_signals(void *signal_stack)
{
    stack_t stack = {.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_BYTES};

    CHECK(sigaltstack(&stack, NULL) == 0);
    signalled();
    return NULL;
}

/* The stack for signals lies on the main thread's, and so above that of the thread that uses it. */
static void signals(char **arguments)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    char signal_stack[SIGNAL_STACK_BYTES];
    pthread_t thread;

    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    for (long i = 0; i < number(arguments[0]); i++) {
        signalled();
        CHECK(pthread_create(&thread, NULL, take_signals, signal_stack) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    printf("{\"sum\": %ld}", sink);
}

static void *recurse_often(void *count)
{
    for (long i = 0; i < (long)count; i++)
        recurse(3);
    return NULL;
}

static void threads(char **arguments)
{
    long count = number(arguments[0]);
    pthread_t started[THREADS_MAX];

    CHECK(count <= THREADS_MAX);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&started[i], NULL, recurse_often, (void *)number(arguments[1])) == 0);
    for (long i = 0; i < count; i++)
        CHECK(pthread_join(started[i], NULL) == 0);
    printf("{}");
}

/* Calls `leaf` of a library that is built from this file. */
static void library(char **arguments)
{
    void *handle = dlopen(arguments[0], RTLD_NOW);
    long sum = 0;

    CHECK(handle);

    long (*function)(long) = (long (*)(long))dlsym(handle, "leaf");

    CHECK(function);
    for (long i = 0; i < number(arguments[1]); i++)
        sum += function(i);
    printf("{\"sum\": %ld}", sum);
}

static void leave(char **arguments)
{
    quit((int)number(arguments[0]));
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"shapes", 1, shapes},   {"timed", 2, timed},         {"escapes", 1, escapes},
        {"signals", 1, signals}, {"threads", 2, threads},     {"library", 2, library},
        {"exit", 1, leave},      {"branching", 2, branching}, {0}};

    return workload_main(argc, argv, commands);
}
