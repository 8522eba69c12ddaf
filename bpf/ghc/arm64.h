/* Where GHC's code keeps its registers on arm64, and how its OS threads find their Tasks. */
#pragma once

#include "stacks.h"

/* Fields of struct registers. */
#define X(number) x2_to_x29[(number)-2]
#define GHC_BASE X(19)
#define GHC_SP X(20)
#define GHC_HP X(21)
#define GHC_R1 X(22)
#define GHC_R2 X(23)
#define C_ARG3 X(2)
#define C_ARG6 X(5)
#define C_RESULT arg1

/* The system calls in which the managers sleep: epoll_pwait and ppoll. */
#define is_poll_call(number) ((number) == 22 || (number) == 73)

#define TASK_CAPABILITY_THREADED 120

/*
 * Here the runtime keeps the pointer with pthread_setspecific. glibc has those values in the
 * thread's own block, which ends at the base and whose start is the pthread_t. Its size differs by
 * version. The search goes upwards, since a worker's argument, further up, is its Task too.
 */
#define BLOCK_BYTES_MAX 2560
#define SEARCH_FROM_BYTES_BELOW 1856
#define task_pointer_at(base, distance) ((base) + (distance)-SEARCH_FROM_BYTES_BELOW)
#define is_own_pthread(base, address) ((base) - (address) <= BLOCK_BYTES_MAX)

static __always_inline __u64 thread_base(struct task_struct *task)
{
    return TASK_FIELD(task, thread.uw.tp_value);
}

static __always_inline __u64 saved_register(const struct registers *registers, __u64 number)
{
    __u64 saved[8] = {READ_ONCE(registers->X(19)), READ_ONCE(registers->X(20)),
                      READ_ONCE(registers->X(21)), READ_ONCE(registers->arg2),
                      READ_ONCE(registers->X(2)),  READ_ONCE(registers->X(3))};

    barrier_var(number);
    return saved[number & 7];
}
