/* Computes below a stack of a usual depth, and has no markers. */
#include "workload.h"

#define FRAME_BYTES 200

static __attribute__((noinline)) unsigned long descend(long depth, long steps)
{
    volatile char frame[FRAME_BYTES];
    unsigned long state = depth;

    frame[0] = 1;
    if (depth > 0)
        return descend(depth - 1, steps) + frame[0];
    for (long step = 0; step < steps; step++)
        state = state * 6364136223846793005UL + (state >> 7) + 1;
    return state;
}

/* compute DEPTH STEPS */
static void compute(char **arguments)
{
    long start_ns = thread_cpu_ns();
    unsigned long result = descend(number(arguments[0]), number(arguments[1]));

    printf("{\"cpu_ns\": %ld, \"result\": %lu}", thread_cpu_ns() - start_ns, result);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"compute", 2, compute}, {0}};

    return workload_main(argc, argv, commands);
}
