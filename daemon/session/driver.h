/*
 * Runs a session: tells its life what the process and BPF have done, and carries out the steps
 * that follow. That happens only in an event source of its own, which alone frees the session.
 */
#pragma once

#include "session/session.h"

/* Adds a session to the manager's. Takes `pidfd`, even on failure. */
int driver_start(struct manager *manager, pid_t pid, int pidfd, const struct trace_options *options,
                 struct session **result, struct failure *failure);
