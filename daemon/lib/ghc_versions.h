/*
 * How the versions of GHC differ, where a program's code does not show it. The offsets in the
 * runtime's structures are not here: perfd reads those from the code, and perfctl has ghc_heap.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The closure types that perfctl tells apart, which are the same in every version. */
enum ghc_closure {
    GHC_CONSTR = 1,
    GHC_CONSTR_NOCAF = 7,
    GHC_FUN = 8,
    GHC_FUN_STATIC = 14,
    GHC_THUNK = 15,
    GHC_THUNK_STATIC = 21,
    GHC_THUNK_SELECTOR = 22,
    GHC_BCO = 23,
    GHC_AP = 24,
    GHC_PAP = 25,
    GHC_AP_STACK = 26,
    GHC_IND = 27,
    GHC_RET_SMALL = 30,
    GHC_RET_BIG = 31,
    GHC_RET_FUN = 32,
    GHC_UPDATE_FRAME = 33,
    GHC_CATCH_FRAME = 34,
    GHC_UNDERFLOW_FRAME = 35,
    GHC_STOP_FRAME = 36,
    GHC_BLOCKING_QUEUE = 37,
    GHC_BLACKHOLE = 38,
    GHC_TVAR = 41,
    GHC_ARR_WORDS = 42,
    GHC_FIRST_ARRAY = 43,
    GHC_LAST_ARRAY = 46,
    GHC_TSO = 52,
    GHC_STACK = 53,
    GHC_TREC_CHUNK = 54,
    GHC_ATOMICALLY_FRAME = 55,
    GHC_CATCH_RETRY_FRAME = 56,
    GHC_CATCH_STM_FRAME = 57,
    GHC_WHITEHOLE = 58, /* a closure that is locked, or being moved */
    GHC_FIRST_SMALL_ARRAY = 59,
    GHC_LAST_SMALL_ARRAY = 62,
    GHC_COMPACT = 63,
    GHC_CONTINUATION = 64,
    GHC_ANNOTATION_FRAME = 65, /* from 9.14 */
    GHC_LAST_CLOSURE = 65,
};

/* An entry of an info table map, in 32-bit fields that are offsets into the module's strings. */
struct ghc_ipe_layout {
    size_t fields;                        /* 0 if the version writes no such map */
    int table, label, module, file, span; /* module: negative if the map's head has it */
    bool is_inline;                       /* the entries follow the head, each with its address */
};

struct ghc_version {
    const char *name;
    bool is_only_read;        /* the row comes from its source, and no test runs it */
    bool drops_primops;       /* the linker leaves out those that the program does not call */
    bool gates_events;        /* traceEventIO does nothing while a flag of the runtime is 0 */
    bool sets_other_counters; /* it has setOtherThreadAllocationCounter# */
    struct ghc_ipe_layout ipe;
};

/* The oldest first. */
extern const struct ghc_version ghc_versions[];
extern const size_t ghc_version_count;

/* The newest row that is not newer than a version such as "9.6.7"; failing that, the oldest. */
const struct ghc_version *ghc_version_find(const char *text);

/* Null if tests run a release of that series. Else the words that follow "GHC 9.14.1" in a note. */
const char *ghc_version_doubt(const char *text);
