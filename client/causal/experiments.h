/* Has perfd run the experiments of a causal profile, one after the other. */
#pragma once

#include "causal/result.h"
#include "cli/options.h"

/* Returns whether there is something to report; if not, it has said why. The result needs
 * experiments_clear in any case. */
bool experiments_run(struct causal_result *result, const struct options *options);
void experiments_clear(struct causal_result *result);
