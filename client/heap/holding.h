/* What a search for holders is asked, and what it finds. */
#pragma once

#include <stdint.h>

#include "support/region.h"

#define HOLDERS_STEP_KINDS_MAX 8

enum holder_type {
    HOLDER_THREAD,    /* a root; the name is its label */
    HOLDER_TOP_LEVEL, /* a root; the name is of its code */
    HOLDER_VARIABLE,  /* a root without a name: nothing was found to hold the next step */
    HOLDER_FRAME,
    HOLDER_THUNK,
    HOLDER_FUNCTION,
    HOLDER_OBJECT,
    HOLDER_OMITTED, /* stands for any number of steps */
};

struct holder_step {
    struct holder_kind {
        enum holder_type type;
        const char *name;            /* untrusted; or NULL */
    } kinds[HOLDERS_STEP_KINDS_MAX]; /* several, if they take turns */
    size_t kind_count;
    bool repeats; /* one object or more */
};

struct holder_chain {
    struct holder_step *steps; /* from the root; the last has the kind that was asked for */
    size_t step_count;
    uint64_t thread_id; /* 0 unless it starts at one thread alone */
    uint64_t count, bytes;
};

/* Each object counts once, for a chain that is among its shortest. */
struct heap_holders {
    struct holder_chain *chains; /* largest first */
    size_t count;
    uint64_t other_chains, other_bytes; /* those past the number that was asked for */
    uint64_t total_bytes, untraced_bytes;
    bool missed_young; /* young objects moved too often for all of them to be read */
    struct region region;
};

struct heap_holders_options {
    const char *name; /* exactly as in a census */
    size_t chains_max;
    uint64_t memory_bytes_max;
    /* As for a census. */
    bool (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
};
