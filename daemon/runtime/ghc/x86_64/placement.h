#pragma once

#include "runtime/ghc/analysis.h"

/* Adds the sites, and marks as absent the primops that nothing refers to. */
void placement_add_sites(struct analysis *analysis, bool slow_sites, struct findings *findings);
