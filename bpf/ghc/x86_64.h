/* Where GHC's code keeps its registers on x86-64, and how its OS threads find their Tasks. */
#pragma once

#include "stacks.h"

/* Fields of struct registers. */
#define GHC_BASE r13
#define GHC_SP rbp
#define GHC_HP r12
#define GHC_R1 rbx
#define GHC_R2 r14
#define C_ARG3 rdx
#define C_ARG6 r9
#define C_RESULT rax

/* The system calls in which the managers sleep: poll and epoll_wait, or ppoll and epoll_pwait. */
#define is_poll_call(number)                                                                       \
    ((number) == 7 || (number) == 232 || (number) == 271 || (number) == 281)

#define TASK_CAPABILITY_THREADED 112

/* Thread-local storage lies below the C library's own block, whose address is the pthread_t. */
#define task_pointer_at(base, distance) ((base) - (distance))
#define is_own_pthread(base, address) ((address) == (base))

static __always_inline __u64 thread_base(struct task_struct *task)
{
    return TASK_FIELD(task, thread.fsbase);
}

static __always_inline __u64 saved_register(const struct registers *registers, __u64 number)
{
    __u64 saved[8] = {READ_ONCE(registers->rbx), READ_ONCE(registers->rbp),
                      READ_ONCE(registers->r12), READ_ONCE(registers->r13),
                      READ_ONCE(registers->r14), READ_ONCE(registers->r15)};

    barrier_var(number);
    return saved[number & 7];
}
