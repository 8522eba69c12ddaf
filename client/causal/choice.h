/* Which experiment comes next. */
#pragma once

#include "causal/estimate.h"

#define TRIALS_BETWEEN_BASELINES 2

/*
 * Returns a trial with its candidate and level. `eligible` has a bit for each candidate that may be
 * tried, and `seed` is erand48's.
 */
struct trial choice_next(const struct trial *trials, size_t count, uint32_t eligible,
                         unsigned short seed[3]);
