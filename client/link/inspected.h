/* The one process whose memory a command reads by itself, with no probes. */
#pragma once

#include "lib/identity.h"
#include "link/selection.h"

/*
 * Finds the process by `pid`, or if that is 0 by the selector, which takes a daemon. The caller
 * must be able to ptrace it, as for a profile; the kernel decides that. `action` is a verb, for the
 * messages. Returns a descriptor of its memory, or says what is wrong and returns a negative errno.
 */
int inspected_open(pid_t pid, const struct selector *selector, const char *socket,
                   const char *action, struct identity *identity);

/* Whether it has ended, or runs another program, since that descriptor was opened. */
bool inspected_is_gone(int memory_fd);
