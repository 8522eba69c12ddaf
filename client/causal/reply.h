/* The replies of Candidates and Outcome. io.perfd.varlink says what each member means. */
#pragma once

#include "link/replies.h"

struct causal_tag {
    const char *tag;
    int64_t id, completions, unpaired, ticks, shared_ticks, doubtful_ticks;
    bool window, request;
    RECORD;
};

struct causal_address {
    int64_t address, ticks;
    RECORD;
};

struct candidates_reply {
    struct LIST_OF(struct causal_tag) tags;
    struct LIST_OF(struct causal_address) addresses;
    int64_t ticks, lost_ticks, collector_ticks, gc_ns, crowded_ns;
    bool tags_missed, threads_missed, realtime_spared, realtime_marked, ended;
    RECORD;
};

struct completion {
    int64_t count;
};

struct outcome {
    const char *state;
    int64_t virtual_ns, delay_ns, progress, latency_ns, latencies, ticks, chosen_ticks;
    int64_t indebted_ticks, forgiven_ns, outside_wakes, throttles;
    struct LIST_OF(struct completion) completions;
    RECORD;
};

extern const struct shape candidates_reply_shape, outcome_shape;
