/* What changed from one saved census to another. Of a series, its last census counts. */
#pragma once

#include <stdio.h>

#include "report/census.h"

/* Both must have all their kinds. */
void census_compare(FILE *out, const struct census *old, const struct census *new, bool json);
