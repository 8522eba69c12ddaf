/* Where GHC's code keeps its registers on x86-64. */
#pragma once

#include "maps.h"

#define ghc_base(registers) ((registers)->r13)
#define ghc_hp(registers) ((registers)->r12)
#define ghc_r2(registers) ((registers)->r14)

/* The arguments of stat_endGC. */
#define ghc_live_words(registers) ((registers)->rdx)
#define ghc_generation(registers) ((__u32)(registers)->r9)

/* The system calls in which the managers sleep: poll and epoll_wait, or ppoll and epoll_pwait. */
#define is_poll_call(number)                                                                       \
    ((number) == 7 || (number) == 232 || (number) == 271 || (number) == 281)

static __always_inline __u64 saved_register(const struct registers *registers, __u64 number)
{
    __u64 saved[8] = {READ_ONCE(registers->rbx), READ_ONCE(registers->rbp),
                      READ_ONCE(registers->r12), READ_ONCE(registers->r13),
                      READ_ONCE(registers->r14), READ_ONCE(registers->r15)};

    barrier_var(number);
    return saved[number & 7];
}
