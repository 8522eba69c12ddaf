/* What a probed instruction means. Shared by the code that finds sites and the BPF programs. */
#pragma once

#include <linux/types.h>

enum site_kind {
    /* perfmark.h. The operand is the text. */
    SITE_MARK_START,
    SITE_MARK_END,
    SITE_MARK_POINT,
    SITE_MARK_LABEL,
    /* The dynamic loader's _dl_debug_state: the set of libraries is changing. */
    SITE_LOADER,
    /* traceEvent# and traceMarker#. The operand is the text; r13 and r12 are BaseReg and Hp. */
    SITE_GHC_EVENT,
    SITE_GHC_MARKER,
    /* StgRun and StgReturn. The operand is the register table. */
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

/* The register that holds a site's operand. */
enum site_operand {
    OPERAND_ARG1, /* first C argument: rdi, x0 */
    OPERAND_ARG2, /* second C argument: rsi, x1 */
    OPERAND_R1,   /* GHC's R1: rbx */
};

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
