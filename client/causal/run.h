/* The state of a causal profile while its experiments run. */
#pragma once

#include <perfd/delays.h>

#include "causal/result.h"
#include "link/daemon.h"
#include "support/interval.h"

/* All zeroes is one that has seen no experiment. */
struct balance {
    unsigned baselines;
    bool given_up[DELAY_TAGS_MAX];
    bool in_step[DELAY_TAGS_MAX]; /* by place in the reply to Candidates */
};

struct causal_run {
    struct causal_result *result;
    struct daemon daemon;
    struct interval interval;
    struct opened *opened;
    struct candidates_reply *seen; /* the last; NULL before the first */
    struct space *space;
    int64_t start_ns, end_ns, refreshed_ns, length_ns;
    struct balance balance;
    unsigned short seed[3];
    bool over;
    bool broken;                        /* the connection */
    unsigned stalled, blind, throttled; /* experiments */
    double forgiven_ns;
    double collector_share; /* 0 while it is low enough for a prediction */
    int64_t opened_ns;
    double outside_wakes, progress; /* in the baselines */
};

/* The progress among the tags, which perfd lists first. Until it does, nothing has completed. */
static inline struct causal_tag run_progress(const struct causal_run *run)
{
    return run->seen && run->seen->tags.count ? *run->seen->tags.items[0] : (struct causal_tag){0};
}
