/*
 * What a marker costs on this host. perfd puts the real probe on an instruction of its own, and
 * reads the time from one hit to the next out of the records. Slow: call it on a worker thread.
 */
#pragma once

#include "kernel/kernel.h"

struct calibration;

struct calibration *calibration_new(struct kernel *kernel);
void calibration_free(struct calibration *calibration);

/*
 * The median cost of a marker of that kind in a process with the counters and layout of `like`.
 * 0 if it cannot be measured. A result is reused for ten minutes.
 */
uint64_t calibration_marker_ns(struct calibration *calibration, const struct process_state *like,
                               enum site_kind kind, bool stepped);
