/* Has perfd sample the chosen processes until the duration, a signal or their end. */
#pragma once

#include "sampling/collector.h"

/* Fills in all but `options` and `profile`. If there is no profile, it says why and returns false.
 */
bool gather_profile(struct collected *collected);
