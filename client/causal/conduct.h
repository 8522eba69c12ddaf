/* A study under way: study.c runs it, and remarks.c says what is amiss. */
#pragma once

#include "causal/balance.h"
#include "causal/study.h"
#include "commands/interval.h"

struct conduct {
    struct study *study;
    struct daemon daemon;
    struct interval interval;
    json_t *opened; /* the reply of Measure */
    json_t *seen;   /* the last one of Candidates */
    struct space *space;
    int64_t start_ns, end_ns, refreshed_ns, length_ns;
    struct balance balance;
    unsigned short seed[3];
    bool haskell;
    bool over;
    bool broken;                        /* the connection */
    unsigned stalled, blind, throttled; /* experiments */
    double forgiven_ns;
    double outside_wakes, progress; /* in the baselines */
};

/* The progress among the tags, which perfd lists first. */
static inline const json_t *conduct_progress(const struct conduct *conduct)
{
    return json_array_get(json_object_get(conduct->seen, "tags"), 0);
}

/* Why some of the windows that the process is traced with are missing; or NULL. */
const char *conduct_unseen_windows(const struct conduct *conduct);

/* If not, it says what is wrong with what the survey has found. */
bool conduct_can_experiment(const struct conduct *conduct);

void conduct_add_notes(const struct conduct *conduct);
