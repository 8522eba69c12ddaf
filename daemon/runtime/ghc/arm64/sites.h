#pragma once

#include "runtime/ghc/analysis.h"

/* Adds the sites. A routine that has no certain one loses its entry, as if it was not found. */
void sites_add(struct analysis *analysis, bool slow_sites, struct findings *findings);
