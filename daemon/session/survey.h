/* What a process has to offer, without tracing it. Slow: call it on a worker thread. */
#pragma once

#include "target/target.h"

struct survey {
    bool c_markers;
    bool haskell;
    bool haskell_markers;
    char version[16];
    char refused[TARGET_REASON_MAX]; /* why its Haskell code cannot be traced, or empty */
    bool has_wanted;                 /* or so much of it that an attach will say so */
    char unmet[TARGET_NOTE_MAX];
};

/* A process that cannot be scanned has nothing. */
void survey_process(struct target_cache *cache, pid_t pid, struct survey *survey);

/* The same, and looks for functions and probes. */
void survey_process_for(struct target_cache *cache, pid_t pid, const struct wanted *wanted,
                        struct survey *survey);
