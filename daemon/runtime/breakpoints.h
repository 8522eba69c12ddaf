/* Where a process has a breakpoint now: a probe, a debugger's, or one that was left behind. */
#pragma once

#include "lib/maps.h"
#include "runtime/target.h"

/* Whether the mapping holds that offset of its file, and differs from the file there. */
bool breakpoints_has(int file_fd, int memory_fd, const struct mapping *mapping, uint64_t offset);

/*
 * Returns a target that has only those of the places at which the process's code differs from its
 * file. Their kinds mean nothing. The caller frees it.
 */
struct target *breakpoints_find(pid_t pid, const struct site_place *places, size_t count);
