/*
 * The forked children of traced processes. A child inherits its parent's breakpoints, and where
 * probes are links it pays for each trap although nothing is recorded. The kernel clears them from
 * all such children when a probe at the same place is removed, so the parent's probes are renewed.
 * That holds up forks on the whole host, so it is done in batches, and not for a child that soon
 * execs or ends.
 */
#pragma once

#include "session/shared.h"

struct children;

/* Sets `*result` even if it fails. */
int children_new(struct manager *manager, struct children **result);
void children_free(struct children *children);

/* Takes any fork on the host, in order of time. `traced` is the parent's session, or null. */
void children_take_fork(struct children *children, pid_t child, pid_t parent,
                        const struct session *traced);

/* For a process that has called exec. */
void children_forget(struct children *children, pid_t pid);

/* For when forks went unseen, so that any traced process may have such children. */
void children_lose(struct children *children);
