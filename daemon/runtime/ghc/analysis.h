/* The search for GHC's runtime in one file. Symbols fill in what they can, and the code the rest.
 */
#pragma once

#include "lib/ghc_versions.h"
#include "runtime/ghc/facts.h"

/* The C function through which the package ghc-trace-events reads RtsFlags.TraceFlags.user. */
#define GHC_PACKAGE_FLAG_READER "userTracingEnabled"
/* How the names begin of the functions that start the runtime's object linker. */
#define GHC_LINKER_START "initLinker"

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
    ROUTINE_START_WORKER,
    ROUTINE_FORK, /* after the search, the entries of these two are their calls of the scheduler */
    ROUTINE_FORK_ON,
    ROUTINE_SYNC_START,
    ROUTINE_SYNC_END,
    ROUTINE_RESUME, /* stg_returnToStackTop, with which every slice starts */
    ROUTINE_CREATE_THREAD,
    ROUTINE_PACKAGE_FLAG_READER,
    ROUTINE_SET_OTHER_COUNTER,
    ROUTINE_FLAGS, /* RtsFlags, which is data */
    ROUTINE_COUNT,
};

struct analysis {
    const struct binary *binary;
    const char *const *names;        /* the symbol of each routine */
    struct code *code;               /* during the search */
    uint64_t entries[ROUTINE_COUNT]; /* 0 where unknown */
    uint64_t flags_size;             /* 0 without a symbol */
    bool has_all_symbols;            /* so a routine without one is not in the file */
    bool absent[ROUTINE_COUNT];      /* shown not to be in the file */
    int32_t tso_stack;               /* the offset of stackobj */
    uint64_t create_thread;          /* as its code shows it */
    const struct ghc_version *version;
    struct ghc_facts *result;
    struct exported_entries *exported;
};

struct dialect;

/* Adds the sites, or else says in the result why the runtime is refused. */
void analyse(struct analysis *analysis, const struct dialect *dialect, bool slow_sites,
             struct findings *findings);
