/*
 * The kernel removes the probes of a perfd that is killed, but knows nothing of a marker switch. So
 * a second process, perfd-undo, is told of each switch before it is set, and clears those that are
 * left when perfd's end closes their socket. It starts with the first switch.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Its name, and the argv[0] by which perfd's executable knows to be it. */
#define UNDO_NAME "perfd-undo"

/* These two may block, and can be called from any thread. A slot has at most one switch. */
int undo_remember(int slot, pid_t pid, int memory_fd, uint64_t address);
void undo_forget(int slot);

/* The process's own main function. */
int undo_main(void);
