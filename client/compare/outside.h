/* The work outside every window, as findings. docs/compare.md gives the method. */
#pragma once

#include "compare/result.h"

#define OUTSIDE_TAG "(outside every window)"

/* Starts an entry of `changes` for each figure that every file has, or warns that it cannot. */
void outside_pair(struct comparison *result);

/* Estimates the change of such an entry. */
struct change outside_estimate(const struct comparison *result, const struct finding *finding,
                               double alpha);
