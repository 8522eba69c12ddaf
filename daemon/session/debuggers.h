/*
 * Sharing a process with a debugger. That saves the byte which it finds under each breakpoint, and
 * writes it back later. If the byte was a probe's and the probe has gone by then, the process dies
 * of SIGTRAP. Nothing shows where a debugger has done so, so all probes stay, silent, until it has
 * left.
 */
#pragma once

#include "kernel/probes.h"
#include "lib/pool.h"

#define DEBUGGER_POLL_US 100000

struct debuggers;

int debuggers_new(sd_event *loop, struct pool *closers, struct debuggers **result);

/* Takes probes that probes_close_unless_debugged has refused to close. */
void debuggers_keep(struct debuggers *debuggers, struct probes *probes);
bool debuggers_keeps(const struct debuggers *debuggers, pid_t pid);

/*
 * If it still keeps probes, perfd exits here with 0 and a child of it waits for the debuggers.
 * So perfd must have no other thread, and nothing left to do but to free memory.
 */
void debuggers_free(struct debuggers *debuggers);
