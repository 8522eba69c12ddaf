/*
 * Tells an experiment in which a queue still fills or drains, and so lends progress. The stages
 * around a queue show as tags that otherwise come once for each unit of progress.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include <perfd/delays.h>

/* All zeroes is one that has seen no experiment. */
struct balance {
    unsigned baselines;
    bool given_up[DELAY_TAGS_MAX];
    bool in_step[DELAY_TAGS_MAX]; /* by place in the reply to Candidates */
};

/* Takes a reply to Outcome, and returns a tag that is out of step, or -1. */
int balance_check(struct balance *balance, const json_t *outcome, bool is_baseline);
