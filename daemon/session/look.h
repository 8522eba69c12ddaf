/* Which of some processes the rules want traced. This reads their files, so a worker does it. */
#pragma once

#include "support/config.h"
#include "support/pool.h"
#include "target/target.h"

struct look {
    struct job job;
    struct discovery *discovery;
    struct target_cache *cache;
    struct rule *rules; /* a copy, since a reload may come meanwhile */
    size_t rule_count;
    bool everyone;
    pid_t *pids; /* afterwards positive if it is to be traced, negative for another look, or 0 */
    size_t count;
    uint64_t watch;
    bool told_unmet[CONFIG_RULES_MAX + 1];
};

void look_run(struct job *job);
