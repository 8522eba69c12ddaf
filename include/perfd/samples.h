/* Stack samples, as the BPF programs write them into a process's ring. */
#pragma once

#include <perfd/records.h>

#define STACK_NATIVE_BYTES (128 * 1024)
#define STACK_GHC_BYTES (32 * 1024) /* of one chunk; GHC's are this large by default */
#define STACK_GHC_CHUNKS 2
#define STACK_PIECES (1 + STACK_GHC_CHUNKS)
#define STACK_REGISTER_WORDS 33
#define STACK_COMM_BYTES 16
#define STACK_GHC_CALLERS 4
#define STACK_LABEL_BYTES 256

enum stack_flag {
    STACK_IN_KERNEL = 1 << 0,
    STACK_BLOCKED = 1 << 1,
    STACK_AS_BEFORE = 1 << 2, /* the thread has not run since its last blocked sample */
    STACK_WORKER = 1 << 3,    /* the OS thread has run Haskell code */
    STACK_IN_GC = 1 << 4,
    STACK_HASKELL = 1 << 5,     /* it is in a slice of ghc_thread */
    STACK_SAFE_CALL = 1 << 6,   /* which makes a safe foreign call, and has saved its Sp */
    STACK_PRIVATE = 1 << 7,     /* the process is not dumpable, so this is for root alone */
    STACK_AFTER_BREAK = 1 << 8, /* in the kernel, and the byte before its instruction is an int3 */
};

/* Copied memory. The first piece is of the native stack, the others of Haskell stack chunks. */
struct stack_piece {
    __u64 address;
    __u64 bytes;
    __u64 chunk_end;
};

/* RECORD_STACK. Its `thread` is the OS thread. The bytes of its pieces follow, in order. */
struct stack_record {
    struct record record;
    __u32 sampler;
    __u32 flags;
    __u64 time_ns;
    __u64 samples; /* above 1 if perfd was late in looking at blocked threads */
    __u64 period;  /* the events or bytes that it stands for; 0 for one interval of time */
    __u64 program; /* the start of its stack plus the end of its code */
    __u64 ghc_thread;
    __u64 ghc_callers[STACK_GHC_CALLERS]; /* whose foreign calls it is in; each plus one, or 0 */
    char comm[STACK_COMM_BYTES];
    char ghc_label[STACK_LABEL_BYTES]; /* as its TSO has it, if no probe sees it run; else empty */
    __u64 registers[STACK_REGISTER_WORDS]; /* the start of struct pt_regs */
    struct stack_piece pieces[STACK_PIECES];
};

/* What a process has allocated during a profile of that: see bpf/ghc/allocation.h. */
struct allocation_totals {
    __u64 watched_bytes;
    __u64 unwatched_bytes; /* while it had no probes */
    __u64 billed_bytes;    /* of the watched ones, to a stack */
    __u64 timed_bytes;     /* of those, by what was running */
};

/*
 * The values of RECORD_GHC_BLOCKED, whose text is the top of the Haskell thread's stack, and the
 * first three of them those of RECORD_GHC_UNBLOCKED. The end of a wait can correct its meter.
 * A thread that BPF has not seen before ends a wait with a start of 0, as it wakes and as it runs.
 */
enum block_value {
    BLOCK_START_NS,
    BLOCK_END_NS,
    BLOCK_METER,
    UNBLOCK_VALUES,
    BLOCK_PROGRAM = UNBLOCK_VALUES,
    BLOCK_SP,
    BLOCK_CHUNK_END,
    BLOCK_PRIVATE, /* as STACK_PRIVATE */
    BLOCK_VALUES,
};
