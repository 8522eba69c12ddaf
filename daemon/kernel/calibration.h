/*
 * What a marker costs on this host. perfd puts the real probe on an instruction of its own, and
 * reads the time from one hit to the next out of the records. Slow: call it on a worker thread.
 */
#pragma once

#include "kernel/kernel.h"

struct calibration;

struct calibration *calibration_new(struct kernel *kernel);
void calibration_free(struct calibration *calibration);

/* Medians, or 0 if they cannot be measured. */
struct marker_cost {
    uint64_t whole_ns;
    uint64_t trap_ns; /* the part outside the BPF program */
};

/*
 * Makes perfd pass for the process `like` with a runtime's program, in CALIBRATION_SLOT. Returns
 * the memory that such a marker reads, which the caller frees; or null on failure. Until one call
 * has succeeded, each `is_first`.
 */
typedef void *calibration_stand_in(struct kernel *kernel, const struct process_state *like,
                                   bool is_first);

/*
 * The cost of a runtime's first kind of site, in a process with the counters of `like`. A result is
 * reused for ten minutes. `stand_in` is null if the program reads nothing but the marker's text.
 */
struct marker_cost calibration_marker(struct calibration *calibration,
                                      const struct process_state *like, unsigned runtime,
                                      calibration_stand_in *stand_in, bool stepped);
