/* One causal profile: what was asked, and what the experiments have shown. */
#pragma once

#include "causal/candidates.h"
#include "cli/options.h"

struct study {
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
    json_t *remarks; /* has "notes" */
    bool failed;     /* part of the way */
};

/* Runs the experiments. Returns whether there is something to report; if not, it has said why. */
bool study_conduct(struct study *study, const struct options *options);
void study_clear(struct study *study);
