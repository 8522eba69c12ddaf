/* What a probed instruction means. Shared by the code that finds sites and the BPF programs. */
#pragma once

#include <linux/types.h>

enum site_kind {
    /* perfmark.h. The operand is the text. */
    SITE_MARK_START,
    SITE_MARK_END,
    SITE_MARK_POINT,
    SITE_MARK_LABEL,
    /* For --func and --usdt. In place of an operand it has the index of its struct call_site. */
    SITE_CALL,
    /* The dynamic loader's _dl_debug_state: the set of libraries is changing. */
    SITE_LOADER,
    /* traceEvent# and traceMarker#. The operand is the text; r13 and r12 are BaseReg and Hp. */
    SITE_GHC_EVENT,
    SITE_GHC_MARKER,
    /* StgRun and StgReturn. The operand is the register table, or see OPERAND_SAVED. */
    SITE_GHC_RUN,
    SITE_GHC_RETURN,
    /* labelThread#. The operand is the TSO; r14 is the label. */
    SITE_GHC_LABEL,
    /* tryWakeupThread. The operand is the TSO. */
    SITE_GHC_WAKE,
    /* setThreadAllocationCounter#. The operand is the new value; r13 and r12 as above. */
    SITE_GHC_SET_COUNTER,
    /* stat_startGC and stat_endGC, once each per collection. No operand. */
    SITE_GHC_GC_START,
    SITE_GHC_GC_END,
    SITE_KIND_COUNT,
};

enum call_role {
    CALL_NONE,
    CALL_RETURN,
    CALL_LOOP,  /* a jump to the function's own entry */
    CALL_JUMP,  /* a tail call of a function that has sites */
    CALL_LEAVE, /* of any other */
    CALL_PAIR_START,
    CALL_PAIR_END,
};

/* The processor's flags, in one order for both architectures. */
enum call_flag {
    CALL_FLAG_OVERFLOW = 1 << 0,
    CALL_FLAG_CARRY = 1 << 1,
    CALL_FLAG_ZERO = 1 << 2,
    CALL_FLAG_SIGN = 1 << 3,
    CALL_FLAG_PARITY = 1 << 4,
};

#define CALL_ALWAYS 0xffffffffU

/* What a SITE_CALL means. Only perfd reads it. */
struct call_site {
    __u32 taken;    /* a bit for each value of the flags with which it plays its role */
    __u32 depth;    /* if it `enters`: how far the stack pointer has gone down since the entry */
    __u32 function; /* of a pair's site: tells the functions that hold them apart */
    __u16 name;     /* of its windows, counting from 1; 0 in a function that has none */
    __u8 role;
    __u8 enters; /* a call begins here, before the role is played */
    __u8 stepped;
};

#define SAVED_REGISTERS 6

/* The register that holds a site's operand. */
enum site_operand {
    OPERAND_ARG1, /* first C argument: rdi, x0 */
    OPERAND_ARG2, /* second C argument: rsi, x1 */
    OPERAND_R1,   /* GHC's R1: rbx */
    /*
     * For SITE_GHC_RETURN in the scheduler, just after StgRun has returned to it. The TSO and the
     * reason are then in two of rbx, rbp and r12 to r15, which are numbered in that order.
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
#define GHC_DESCRIPTOR_TO_BLOCK_SHIFT 6

/* BPF reads the words that end with alloc_limit, and with rRet. The other fields must be there. */
#define GHC_TSO_WORDS 14
#define GHC_TABLE_WORDS 8

/* Byte offsets into GHC's runtime structures. */
struct ghc_layout {
    __u16 reg_current_tso;
    __u16 reg_current_nursery;
    __u16 reg_ret;
    __u16 tso_why_blocked; /* its low 16 bits are read */
    __u16 tso_id;
    __u16 tso_alloc_limit;
    __u16 tso_label;    /* 0 where the TSO holds no label: labelThread# then takes a C string */
    __u16 array_length; /* in a byte array; the bytes follow this word */
    __u8 tso_id_bytes;  /* 4 or 8 */
};
