/* What is known of a Haskell program once its files have been searched. */
#pragma once

#include <perfd/ghc.h>

#include "runtime/runtime.h"

#define LITERALS_FILES_MAX 8 /* per process */
#define EXPORTED_ENTRIES_MAX 8

/*
 * The read-only data of one file. BPF cannot read a page that the process has yet to touch, and a
 * Haskell literal can be sent without being read. Such a text is taken from the mapped file
 * instead.
 */
struct literals {
    uint64_t address, offset, size;
    int fd;         /* owned, in a target */
    bool in_memory; /* the file is on tmpfs */
};

/* GHC's runtime in a file, without the load bias, or in a process. Each reason is empty if the
 * thing works, else says why not. */
struct ghc_facts {
    char version[16]; /* empty if the binary does not say */
    struct ghc_layout layout;
    char refused[FINDINGS_REASON_MAX];    /* layout or slices unproven: there are no GHC sites */
    char no_markers[FINDINGS_REASON_MAX]; /* no SITE_GHC_EVENT or SITE_GHC_MARKER */
    char no_gc[FINDINGS_REASON_MAX];      /* no SITE_GHC_GC_START and SITE_GHC_GC_END */
    char no_labels[FINDINGS_REASON_MAX];  /* no SITE_GHC_LABEL, though the program may label */
    char no_wakeups[FINDINGS_REASON_MAX]; /* no SITE_GHC_WAKE */
    char no_alloc[FINDINGS_REASON_MAX];   /* a reset of the allocation counter would go unseen */
    char no_forks[FINDINGS_REASON_MAX];   /* a fork would go unseen, or be mistaken */
    bool has_other_setter; /* the file has setOtherThreadAllocationCounter#, or may have */
    /* From 9.12, traceEventIO does nothing while a flag byte is 0. */
    bool events_gated;
    bool has_trace_events; /* the package ghc-trace-events, which reads that byte once */
    enum marker_use marker_use;
    uint64_t events_flag_address; /* 0 if nothing tests it, or not proven */
    uint64_t label_table_address; /* of 9.2's threadLabels pointer, or 0 */
    struct ghc_global gc_mode;    /* a struct ghc_gc_mode */
    struct ghc_global megablocks; /* mblocks_allocated */
    struct ghc_global youngest;   /* g0 */
};

/*
 * Routines whose sites are at their callers, though another file could reach them by name. Once a
 * file that names one is mapped, each of these sites replaces all those of its kind and operand.
 */
struct exported_entries {
    struct site sites[EXPORTED_ENTRIES_MAX];
    size_t count;
};

/* The details that ghc_find gives for a Haskell file. */
struct ghc_file {
    bool has_runtime;
    struct ghc_facts facts;
    uint64_t code_shift;       /* an address in the code, less its offset in the file */
    struct literals literals;  /* without the bias, and with no file */
    bool imports_markers;      /* it names traceEvent or traceMarker of another file */
    bool imports_trace_events; /* likewise for the test of the package ghc-trace-events */
    bool imports_entries;      /* likewise for a routine that can be in `exported`, or the linker */
    bool imports_other_setter; /* likewise for what sets another thread's allocation counter */
    struct exported_entries exported;
};

finder ghc_find;

/* What a `struct runtime` of GHC's is the start of. */
struct ghc_process {
    struct runtime runtime;
    struct ghc_facts facts;
    dev_t device; /* these three tell one copy of the runtime from another */
    ino_t inode;
    uint64_t bias;
    bool has_two;
    bool maps_glibc;
    bool sets_other_counters;
    const char *unchecked; /* why the memory of an untested runtime was not checked, or null */
    bool imports_markers, imports_trace_events, imports_entries; /* in some file */
    struct exported_entries exported;
    struct literals literals[LITERALS_FILES_MAX];
    size_t literals_count;
};

static inline const struct ghc_facts *ghc_facts_of(const struct runtime *runtime)
{
    return &((const struct ghc_process *)runtime)->facts;
}
