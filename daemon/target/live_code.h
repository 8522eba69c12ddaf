/*
 * Whether a process still runs the code that its file holds. Where it has patched that, as a hook
 * does, a site may lie inside an instruction.
 */
#pragma once

#include "target/maps.h"
#include "target/target.h"

/*
 * Checks the sites in each of `maps` that is of the file of `mapping`. Returns the first that
 * cannot be probed, or null. `reason` then continues a sentence that starts with its function's
 * name.
 */
const struct site *live_code_check(pid_t tid, const struct maps *maps,
                                   const struct mapping *mapping, int path_fd,
                                   const struct site *sites, size_t count, const char **reason);
