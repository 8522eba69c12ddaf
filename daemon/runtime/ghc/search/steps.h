/* The steps that analyse runs, in this order. Each finds in the code what symbols left open. */
#pragma once

#include "runtime/ghc/analysis.h"
#include "runtime/ghc/search/flow.h"
#include "runtime/ghc/strings.h"

/* The native code generator and LLVM align every procedure at least so. */
#define GHC_PROCEDURE_ALIGNMENT 8

/* A primop that only passes its capability and arguments to a C function, and has no result. */
struct wrapper {
    uint64_t call; /* the address of that call */
    uint64_t callee;
    bool takes_r2;     /* as the third argument */
    bool call_is_site; /* it is emulated; R1 is its second argument; Hp, BaseReg, R2 are intact */
};

/* slices.c. Each returns null, or the reason to refuse the runtime. */
const char *slices_locate(const struct dialect *dialect, struct analysis *analysis);
const char *slices_prove(struct analysis *analysis);

/* layout.c. Returns null, or the name of the field that it cannot prove. */
const char *layout_find(struct analysis *analysis);

/* version.c */
void version_find(struct analysis *analysis);

/* primops.c */
void primops_find(struct analysis *analysis);
bool primops_wrapper(const struct analysis *analysis, uint64_t entry, struct wrapper *wrapper);

/* labelling.c. Whether the C function keeps a thread's label; if so, it notes where. */
bool labels_recognise(struct analysis *analysis, uint64_t function);
bool labels_are_understood(const struct analysis *analysis);

/* scheduler.c */
void scheduler_find_gc(struct analysis *analysis);
void scheduler_find_sync(struct analysis *analysis);
void scheduler_find_wake(struct analysis *analysis);
void scheduler_find_worker_start(struct analysis *analysis);

/* scheduleDoGC, the one caller of GarbageCollect, or 0. */
uint64_t scheduler_find_gc_request(const struct analysis *analysis);

#define REQUESTS_MAX 16

/*
 * requests.c. Of the proven calls of scheduleDoGC, gives those that do not follow a slice, and
 * returns their number. That is 0 if they cannot be told apart.
 */
size_t requests_find(const struct analysis *analysis, const uint64_t *all, size_t all_count,
                     uint64_t calls[REQUESTS_MAX]);

/* forks.c */
void forks_find(struct analysis *analysis);

/*
 * interpreter.c. Finds the scheduler's call of the interpreter. `exit` is the instruction after it,
 * or 0 if that leads to `return_site`, which is the site after the call of StgRun, or 0.
 */
bool interpreter_find(const struct analysis *analysis, uint64_t return_site, uint64_t *entry,
                      uint64_t *exit);

/* heap.c */
void heap_find(struct analysis *analysis);

/* allocation.c. Sets reg_total_allocated if it adds the sites. */
void allocation_add_sites(struct analysis *analysis, struct findings *findings);

/* gate.c */
void gate_find(struct analysis *analysis);
