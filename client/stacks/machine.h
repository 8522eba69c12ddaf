/* What unwinding needs to know of this machine. Registers go by DWARF's numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __aarch64__

#define MACHINE_REGISTERS 32
#define MACHINE_GHC_SP 20
#define MACHINE_GHC_CODE_ALIGNMENT 4 /* of a return address */
#define MACHINE_FP 29
#define MACHINE_LINK 30
#define MACHINE_SP 31
/* Pointer authentication signs a return address in its upper bits. */
#define MACHINE_ADDRESS_MASK ((1ULL << 48) - 1)
/* mov x8, #139 (rt_sigreturn); svc #0 */
#define MACHINE_SIGRETURN "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#define MACHINE_SIGRETURN_SECOND 4
/* In the kernel's signal frame: siginfo, the head of ucontext, the fault's address. */
#define MACHINE_SIGNAL_IP (128 + 176 + 8 + 32 * 8)

static inline uint64_t machine_signal_offset(int number)
{
    return 128 + 176 + 8 + 8 * number;
}

/* The assembly in GHC's StgRun starts by making a frame, and saving x16 and x17, x19 and x20. */
#define STG_RUN_START "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\xf0\x47\xbf\xa9\xf3\x53\xbf\xa9"
#define STG_RUN_FRAMED_AT 8
#define STG_RUN_HEAD_BYTES (sizeof(STG_RUN_START) - 1)
#define STG_RUN_BYTES 0x3c
#define STG_RUN_AND_RETURN_BYTES 0x70

static inline bool machine_is_stg_run(const uint8_t code[STG_RUN_HEAD_BYTES])
{
    return memcmp(code, STG_RUN_START, STG_RUN_HEAD_BYTES) == 0;
}

#else

#define MACHINE_REGISTERS 16
#define MACHINE_GHC_SP 6
#define MACHINE_GHC_CODE_ALIGNMENT 8
#define MACHINE_FP 6
#define MACHINE_SP 7
#define MACHINE_ADDRESS_MASK UINT64_MAX
/* mov $15 (rt_sigreturn), %rax; syscall */
#define MACHINE_SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
#define MACHINE_SIGRETURN_SECOND 7
/* In the kernel's signal frame: the head of ucontext, then r8 to r15 and the older registers. */
#define MACHINE_SIGNAL_IP (40 + 16 * 8)

static inline uint64_t machine_signal_offset(int number)
{
    static const uint8_t slots[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7};

    return 40 + 8 * slots[number];
}

/* How GHC's StgRun starts: it lowers rsp twice, and saves C's registers. */
#define STG_RUN_START "\x48\x83\xec\x30\x48\x89\xe0\x48\x81\xec"
#define STG_RUN_SAVES "\x48\x89\x18\x48\x89\x68\x08"
#define STG_RUN_SAVES_AT 14
#define STG_RUN_HEAD_BYTES (STG_RUN_SAVES_AT + sizeof(STG_RUN_SAVES) - 1)
#define STG_RUN_BYTES 0x2d
#define STG_RUN_AND_RETURN_BYTES 0x59

static inline bool machine_is_stg_run(const uint8_t code[STG_RUN_HEAD_BYTES])
{
    return memcmp(code, STG_RUN_START, strlen(STG_RUN_START)) == 0 &&
           memcmp(code + STG_RUN_SAVES_AT, STG_RUN_SAVES, strlen(STG_RUN_SAVES)) == 0;
}

#endif
