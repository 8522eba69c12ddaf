/* One census of a process, or a series, until its time, a signal or the end of the process. */
#pragma once

#include "lib/identity.h"
#include "report/census.h"

struct space;

struct census_plan {
    const struct identity *process;
    int memory_fd; /* from inspected_open */
    struct space *space;
    bool after_gc;
    const char *holders; /* a kind, as it was typed; or NULL. Not with a series. */
    size_t chains;       /* of holders; 0 for the default */
    int64_t interval_ns; /* 0 for a single census */
    int64_t duration_ns; /* 0 for no end */
};

/* Says what is wrong and returns NULL if it got none. A series that ends early has a note. */
struct census *census_take(struct region *region, const struct census_plan *plan);
