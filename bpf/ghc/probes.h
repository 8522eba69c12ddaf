/* GHC's programs. */
#pragma once

#include "ghc/handlers.h"
#include "programs.h"

PROBE_PROGRAMS(ghc)
