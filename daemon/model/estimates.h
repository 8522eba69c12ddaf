/*
 * Windows during which classes of probes were missing. A metric that needs such a class is absent.
 * CPU time is estimated from a timer's samples: right on average, but not for one window, so it is
 * only ever summed.
 */
#pragma once

#include "model/window.h"

/* Takes a RECORD_GHC_SAMPLE. */
void estimates_take_sample(struct model *model, uint64_t id, const uint64_t *values);

/* After measure_window: sets `missing`, and leaves the CPU time as it was sampled. */
void estimates_begin(const struct window *window, const struct reading *end, unsigned missing,
                     struct measurement *measured);

/* After forks_measure: takes away what was not measured. */
void estimates_finish(const struct window *window, struct measurement *measured);
