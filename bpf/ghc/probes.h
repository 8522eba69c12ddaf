/* GHC's programs, on the processors whose registers are known. */
#pragma once

#include "programs.h"

#if defined(__TARGET_ARCH_x86)
#include "ghc/x86_64.h"

#include "ghc/handlers.h"
PROBE_PROGRAMS(ghc)
#else
#define ghc_owner_read(hit) OWNER_UNKNOWN
#define ghc_runs_followed(hit) false
#define ghc_followed_caller(hit) 0
#define ghc_leave_stale_slice(hit)
#define on_ghc_tick()
#define on_ghc_worker_exit(task)
#define ghc_wait_switch_out(hit)
#define ghc_wait_switch_in(hit, known)
#endif
