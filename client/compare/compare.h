/* Two sides compared. */
#pragma once

#include "compare/result.h"

/* The chance of any false alarm in a whole comparison is below 5%. These are the parts of it that
 * the gated metrics and the others take; the rest allows for the approximations. */
#define COMPARE_GATED_ALPHA 0.035
#define COMPARE_OTHER_ALPHA 0.01

/* The result points into the sides. */
struct comparison *compare_sides(struct region *region, const struct side *old,
                                 const struct side *new, const struct gate *gate);
