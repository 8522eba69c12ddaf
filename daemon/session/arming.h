/* The half of arming that runs on a worker thread: scan, make maps, measure costs, attach. */
#pragma once

#include "session/session.h"

/* While it runs, the job alone uses the session's target, probes and counters. */
struct arming {
    struct job job;
    struct session *session;
    bool need_markers;
    bool held;
    bool is_launcher;
    bool any_program;
    bool replace;
    bool restart;
    size_t ring_bytes; /* 0 if the session has a ring */
    bool need_ghc_map;
    uint64_t libraries_since_ns;

    struct target *target;
    struct probes *probes;
    uint32_t generation;
    struct ring *ring;
    int ghc_map_fd;
    int memory_fd;
    bool has_counters;
    uint64_t marker_cost_ns[THREAD_KIND_COUNT];
    uint64_t hit_ns[2];
    uint32_t stepped_weight; /* as in struct call_table */
    struct old_label {
        uint64_t id;
        char *text;
    } * labels; /* that GHC's runtime keeps outside its threads */
    size_t label_count;
    struct failure failure;
};

/* Whether the program has markers, what --func or --usdt names, or a runtime that perfd knows. */
bool arming_traceable(const struct target *target);

void arming_run(struct job *job);
