#pragma once

#include "runtime/ghc/search/dialect.h"

size_t large_find_arm64(const struct analysis *analysis, struct large_site *sites);
