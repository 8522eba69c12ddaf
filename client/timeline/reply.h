/* The replies of Record and Timeline. io.perfd.varlink says what each member means. */
#pragma once

#include "link/replies.h"

struct record_reply {
    int64_t start_ns, start_unix_ns;
    RECORD;
};

struct entry_thread {
    const char *kind;
    int64_t id;
    const char *label; /* or NULL */
    RECORD;
};

struct entry_parent {
    int64_t id;
    RECORD;
};

struct entry {
    const char *kind;
    int64_t start_ns, end_ns;
    const char *tag, *cause; /* or NULL */
    struct entry_thread thread;
    struct entry_parent parent;
    struct number id, outer_start_ns, status;
    bool apart, scaled;
    const char *values; /* packed, or NULL */
    RECORD;
};

struct gap {
    const char *reason;
    int64_t start_ns, end_ns, count;
    RECORD;
};

struct timeline_reply {
    int64_t now_ns, queued;
    bool ended;
    struct LIST_OF(struct gap) gaps;
    struct strings columns;
    struct LIST_OF(struct entry) entries;
    RECORD;
};

extern const struct shape record_reply_shape, timeline_reply_shape;
