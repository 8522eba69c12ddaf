/*
 * What is known so far about GHC's runtime in one file. Symbols fill in what they can; each step
 * below finds the rest in the code, and they run in this order.
 */
#pragma once

#include "target/findings.h"
#include "target/ghc/flow.h"

/* GHC's registers. */
#define GHC_BASE X86_R13
#define GHC_SP X86_RBP
#define GHC_HP X86_R12
#define GHC_R1 X86_RBX
#define GHC_R2 X86_R14

/* The native code generator and LLVM align every procedure at least so. */
#define GHC_PROCEDURE_ALIGNMENT 8

enum routine {
    ROUTINE_RUN,
    ROUTINE_RETURN,
    ROUTINE_TRACE_EVENT,
    ROUTINE_TRACE_MARKER,
    ROUTINE_LABEL,
    ROUTINE_SET_COUNTER,
    ROUTINE_WAKE,
    ROUTINE_GC_START,
    ROUTINE_GC_END,
    ROUTINE_RESUME, /* stg_returnToStackTop, with which every slice starts */
    ROUTINE_CREATE_THREAD,
    ROUTINE_FLAGS, /* RtsFlags, which is data */
    ROUTINE_COUNT,
};

struct runtime {
    struct code code;
    uint64_t entries[ROUTINE_COUNT]; /* 0 where unknown */
    uint64_t flags_size;             /* 0 without a symbol */
    bool has_all_symbols;            /* so a routine without one is not in the file */
    bool absent[ROUTINE_COUNT];      /* shown not to be in the file */
    int32_t tso_stack;               /* the offset of stackobj */
    struct ghc_runtime *result;
};

/* A primop that only passes its capability and arguments to a C function, and has no result. */
struct wrapper {
    uint64_t call; /* the address of that call */
    uint64_t callee;
    bool takes_r2;     /* as the third argument */
    bool call_is_site; /* it is emulated; R1 is its second argument; Hp, BaseReg, R2 are intact */
};

/* slices.c. Each returns null, or the reason to refuse the runtime. */
const char *slices_locate(const struct binary *binary, struct runtime *runtime);
const char *slices_prove(struct runtime *runtime);

/*
 * The first emulated instruction after this call of StgRun, if the thread and its reason to return
 * are then in saved registers, which `operand` names. Else 0. The scheduler's paths for killed and
 * interpreted threads may join before it, with the same two variables in the same registers.
 */
uint64_t slices_after_call(const struct runtime *runtime, uint64_t call,
                           enum site_operand *operand);

/* layout.c. Returns null, or the name of the field that it cannot prove. */
const char *layout_find(struct runtime *runtime);

/* version.c. Whether GHC's version is known and at least this. */
void version_find(struct runtime *runtime);
bool version_at_least(const struct runtime *runtime, int major, int minor);

/* primops.c */
void primops_find(struct runtime *runtime);
bool primops_wrapper(const struct runtime *runtime, uint64_t entry, struct wrapper *wrapper);

/* labels.c. Whether the C function keeps a thread's label; if so, it notes where. */
bool labels_recognise(struct runtime *runtime, uint64_t function);
bool labels_are_understood(const struct runtime *runtime);

/* scheduler.c */
void scheduler_find_gc(struct runtime *runtime);
void scheduler_find_wake(struct runtime *runtime);

/* gate.c */
void gate_find(struct runtime *runtime);

/* placement.c. Adds the sites, and marks as absent the primops that nothing refers to. */
void placement_add_sites(struct runtime *runtime, bool slow_sites, struct findings *findings);

/* strings.c */
uint64_t strings_find(const struct binary *binary, const char *ending);
bool strings_is(const struct binary *binary, uint64_t address, const char *text);
