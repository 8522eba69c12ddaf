/*
 * The figures that a runtime keeps in the process's memory. Reading those can wait, so a worker
 * thread does it about once a second, and a reply gives the last reading with its age.
 */
#pragma once

#include "session/tracee.h"

struct gauges_job;

/* All zeroes is one that is not running. */
struct gauges {
    struct gauges_job *job;
    sd_event_source *timer;
    struct runtime_gauges last;
    uint64_t heap_ns, threads_ns; /* when each was last read; 0 before the first try */
};

/* For each program. It does nothing if the runtime has no gauges. */
void gauges_start(struct gauges *gauges, const struct tracee *tracee,
                  const struct runtime *runtime);
void gauges_stop(struct gauges *gauges);
