/* The size of a running program's heap and the number of its threads, which need no probe. */
#pragma once

#include "runtime/ghc/facts.h"

void ghc_gauges_read(const struct runtime *runtime, int memory_fd, struct runtime_gauges *gauges);
