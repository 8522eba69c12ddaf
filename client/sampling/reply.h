/* The replies of Profile and Samples. io.perfd.varlink says what each member means. */
#pragma once

#include "link/replies.h"

struct profile_reply {
    const char *event, *unit;
    int64_t interval_ns;
    RECORD;
};

struct open_window {
    const char *tag;
    int64_t id, start_ns;
    RECORD;
};
struct open_windows LIST_OF(struct open_window);

struct closed_window {
    int64_t id;
    struct number wall_ns;
    RECORD;
};

struct piece {
    int64_t address, end;
    const char *bytes;
    RECORD;
};

/* With `again`, it has only the first four, `tid`, and perhaps a window that it has `left`. */
struct sample_facts {
    int64_t time_ns, count, weight;
    bool again;
    struct number tid, left, program, id;
    const char *kind, *label, *reason, *registers; /* or NULL */
    bool kernel, blocked, worker, gc, safe_call, after_break;
    struct open_windows windows;
    struct piece native;
    struct LIST_OF(struct piece) chunks;
    RECORD;
};

struct earlier_wait {
    const char *news, *label; /* the second may be NULL */
    int64_t time_ns;
    struct number id;
    struct open_windows windows;
    RECORD;
};

struct new_mapping {
    const char *line;
    int64_t time_ns;
    RECORD;
};

struct new_mappings {
    struct LIST_OF(struct new_mapping) added;
    int64_t until_ns;
    struct number gap_from_ns, gap_until_ns;
    RECORD;
};

struct allocation_counts {
    int64_t watched_bytes, unwatched_bytes, billed_bytes, timed_bytes;
    RECORD;
};

/* Since Profile. */
struct sampling_totals {
    int64_t unsampled_cpus, lost, lost_blocks, lost_markers, time_ns, covered_ns, pauses;
    int64_t without_wakeups_ns, without_slices_ns, without_forks_ns;
};

struct samples_reply {
    struct LIST_OF(struct sample_facts) samples;
    struct LIST_OF(struct earlier_wait) earlier;
    struct LIST_OF(struct closed_window) closed;
    struct new_mappings mappings;
    struct sampling_totals totals;
    struct allocation_counts allocation;
    const char *runtime;
    bool ended;
    RECORD;
};

extern const struct shape profile_reply_shape, samples_reply_shape;

/* Whether it is of a Haskell thread, and not of an OS thread. */
bool sample_is_haskell(const struct sample_facts *facts);
