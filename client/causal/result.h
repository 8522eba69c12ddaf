/* One causal profile: what was asked, and what the experiments have shown. */
#pragma once

#include <sys/types.h>

#include "causal/candidates.h"

struct causal_result {
    const char *tag; /* of the progress */
    bool latency;
    bool lines;
    pid_t pid;
    char *subject;
    int64_t start_unix_ns;
    int64_t duration_ns;
    int64_t delay_ns;
    struct candidates candidates;
    struct trial *trials;
    size_t trial_count;
    struct region region;
    struct strings notes;
    bool failed; /* part of the way */
};
