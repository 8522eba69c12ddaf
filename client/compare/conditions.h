/* What, beside the program, may have made the sides differ. */
#pragma once

#include "compare/result.h"

/* Adds to a result that has its `changes` the warnings about how the sides were measured. */
void conditions_warn(struct comparison *result);

/* Whether the times of all files are corrected, or those of none. Says which is not. */
bool conditions_times_agree(const struct side *old, const struct side *new);

/* Whether some files of Haskell programs are from before perfd followed forks, and some are not. */
bool conditions_causes_differ(const struct side *old, const struct side *new);
