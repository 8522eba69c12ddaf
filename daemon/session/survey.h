/* What a process has to offer, without tracing it. Slow: call it on a worker thread. */
#pragma once

#include "target/target.h"

struct survey {
    bool c_markers;
    bool haskell;
    bool haskell_markers;
    char version[16];
    char refused[TARGET_REASON_MAX]; /* why its Haskell code cannot be traced, or empty */
};

/* A process that cannot be scanned has nothing. */
void survey_process(struct target_cache *cache, pid_t pid, struct survey *survey);
