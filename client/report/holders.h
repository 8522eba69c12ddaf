/* The chains of references to one kind of a census, as they are shown and saved. */
#pragma once

#include "report/codec.h"

struct holders_kind {
    const char *type, *name;
    RECORD;
};

struct holders_step {
    struct LIST_OF(struct holders_kind) kinds;
    bool repeats;
    RECORD;
};

struct holders_chain {
    struct number count, bytes, thread_id;
    struct LIST_OF(struct holders_step) steps;
    RECORD;
};

struct holders {
    const char *name;
    struct number total_bytes, untraced_bytes, omitted_chains, omitted_bytes;
    struct LIST_OF(struct holders_chain) chains;
    RECORD;
};

extern const struct shape holders_shape;
