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
 * thread's own block, a little after the id that the kernel clears as the thread ends.
 */
#define BLOCK_BYTES_BEFORE_ID 512
#define task_pointer_at(base, distance) ((base) + (distance))
#define is_own_pthread(base, address) ((base) - (address) <= BLOCK_BYTES_BEFORE_ID)

static __always_inline __u64 thread_base(struct task_struct *task)
{
    return (__u64)TASK_FIELD(task, clear_child_tid) & ~7ULL;
}

static __always_inline __u64 saved_register(const struct registers *registers, __u64 number)
{
    __u64 saved[8] = {READ_ONCE(registers->X(19)), READ_ONCE(registers->X(20)),
                      READ_ONCE(registers->X(21)), READ_ONCE(registers->arg2),
                      READ_ONCE(registers->X(2)),  READ_ONCE(registers->X(3))};

    barrier_var(number);
    return saved[number & 7];
}
