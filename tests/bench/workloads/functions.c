/* Short functions for --func. Each command answers with the CPU time of its calls. */
#include "workload.h"

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif

static volatile long sink;

static WHOLE long inner(long value)
{
    return value & 1;
}

/* A branch comes last, and can stand in for the return. */
static WHOLE long checks(long value)
{
    if (inner(value) < 0)
        abort();
    return value;
}

static WHOLE long stores(long value)
{
    sink = inner(value);
    return value;
}

static void call(char **arguments)
{
    long (*function)(long) = strcmp(arguments[0], "checks") == 0 ? checks : stores;
    long count = number(arguments[1]), before_ns = thread_cpu_ns();

    for (long i = 0; i < count; i++)
        function(i);
    printf("%ld", thread_cpu_ns() - before_ns);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"call", 2, call}, {0}};

    return workload_main(argc, argv, commands);
}
