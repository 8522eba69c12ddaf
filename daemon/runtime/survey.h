/* Finds the runtimes and sites of a process. It is slow, and runs on worker threads. */
#pragma once

#include "runtime/target.h"

/*
 * Scans every executable mapping of `pid`, through a live thread if its main thread has ended.
 * Finding nothing is no failure. Fails with -ESRCH, -EPERM, -E2BIG if there are too many sites or
 * functions, or another negative errno. The caller frees `*target`.
 */
int survey_process(struct target_cache *cache, pid_t pid, const struct target_request *request,
                   struct target **target, struct failure *failure);
