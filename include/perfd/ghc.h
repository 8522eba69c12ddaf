/* The sites in GHC's runtime, and where that keeps what BPF reads. */
#pragma once

#include <perfd/sites.h>

/* Site kinds. */
enum {
    /* traceEvent# and traceMarker#. The operand is the text; BaseReg and Hp are intact. */
    SITE_GHC_EVENT = RUNTIME_FIRST_KIND(ghc),
    SITE_GHC_MARKER,
    /*
     * StgRun and StgReturn, and the two ends of the interpreter. The operand is the register table,
     * or see OPERAND_SAVED.
     */
    SITE_GHC_RUN,
    SITE_GHC_RETURN,
    /* labelThread#. The operand is the TSO; R2 is the label. */
    SITE_GHC_LABEL,
    /* tryWakeupThread. The operand is the TSO; the first argument is the caller's capability. */
    SITE_GHC_WAKE,
    /* setThreadAllocationCounter#. The operand is the new value; BaseReg and Hp as above. */
    SITE_GHC_SET_COUNTER,
    /*
     * stat_startGC and stat_endGC, once each per collection. No operand. In the second, rdx is the
     * live words and r9 the oldest generation that was collected.
     */
    SITE_GHC_GC_START,
    SITE_GHC_GC_END,
    /* The non-moving collector asks all threads to stop, and lets them go on. No operand. */
    SITE_GHC_SYNC_START,
    SITE_GHC_SYNC_END,
    /* Where fork# and forkOn# pass their new TSO, the operand, to the scheduler. */
    SITE_GHC_FORK,
    /* startWorkerTask: the next OS thread that this one makes is the runtime's. No operand. */
    SITE_GHC_START_WORKER,
    /* A call of scheduleDoGC, other than the one that follows a slice. No operand. */
    SITE_GHC_GC_REQUEST,
    /*
     * For a profile of allocation. With OPERAND_R1, a failed check of the heap or the stack leaves
     * for the scheduler. Else a large object is made: see OPERAND_SAVED.
     */
    SITE_GHC_ALLOCATION,
};

#define SAVED_REGISTERS 6

/* Operands. */
enum {
    OPERAND_R1 = OPERAND_OF_RUNTIME, /* GHC's R1: rbx, x22 */
    OPERAND_ARG3,                    /* rdx, x2 */
    OPERAND_BASE,                    /* BaseReg */
    /* The register table of the capability in a function's first argument, and in its result. */
    OPERAND_CAPABILITY_ARG1,
    OPERAND_CAPABILITY_RESULT,
    /*
     * For SITE_GHC_RETURN in the scheduler, just after StgRun has returned to it. The TSO and the
     * reason are then in two of rbx, rbp and r12 to r15, which are numbered in that order. For
     * SITE_GHC_ALLOCATION, the two hold the capability and the object's size in words. On
     * arm64 they are among x19 to x21 and x1 to x3.
     */
    OPERAND_SAVED,
    OPERAND_LAST = OPERAND_SAVED + SAVED_REGISTERS * SAVED_REGISTERS - 1,
};

#define OPERAND_OF_SAVED(tso, reason) (OPERAND_SAVED + (tso)*SAVED_REGISTERS + (reason))
#define OPERAND_SAVED_TSO(operand) (((operand)-OPERAND_SAVED) / SAVED_REGISTERS)
#define OPERAND_SAVED_REASON(operand) (((operand)-OPERAND_SAVED) % SAVED_REGISTERS)

/* The same in every GHC; BPF checks both against the running program. */
#define GHC_TSO_CLOSURE 52
#define GHC_MEGABLOCK_MASK 0xfffffULL
#define GHC_BLOCK_BYTES 4096
#define GHC_DESCRIPTOR_TO_BLOCK_SHIFT 6

/* Where a capability holds its register table. The interpreter is probed only if its code agrees.
 */
#define GHC_CAPABILITY_TABLE 24

/* BPF reads the words that end with alloc_limit, and with rRet. The other fields must be there. */
#define GHC_TSO_WORDS 14
#define GHC_TABLE_WORDS 8

/* A variable of the runtime. All zeroes is one that was not found. */
struct ghc_global {
    __u64 address;
    __u32 offset;      /* added last */
    __u32 is_indirect; /* `address` holds the address, as in a shared library */
};

/* These lie together in RtsFlags. */
struct ghc_gc_mode {
    __u8 is_nonmoving;
    __u8 other[3];
    __u32 generations;
};

/* Byte offsets into GHC's runtime structures. */
struct ghc_layout {
    __u16 reg_current_tso;
    __u16 reg_current_nursery;
    __u16 reg_ret;
    __u16 reg_total_allocated; /* in the capability, from its table; 0 if it was not found */
    __u16 tso_why_blocked;     /* its low 16 bits are read */
    __u16 tso_id;
    __u16 tso_alloc_limit;
    __u16 tso_label;    /* 0 where the TSO holds no label: labelThread# then takes a C string */
    __u16 array_length; /* in a byte array; the bytes follow this word */
    __u8 tso_id_bytes;  /* 4 or 8 */
};
