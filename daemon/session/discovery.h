/* Attaches to the processes that rules match, those already running and those to come. */
#pragma once

#include "session/manager.h"

struct discovery *discovery_new(struct manager *manager);

/* It must be stopped and idle. */
void discovery_free(struct discovery *discovery);

/*
 * Takes the manager's present rules: lets go of what they no longer cover, and looks at every
 * process. With no rule, nothing is watched.
 */
int discovery_reload(struct discovery *discovery, struct failure *failure);

/* After a CPU has come or gone. */
void discovery_rewatch(struct discovery *discovery);

/* Leaves a process that was detached by hand alone, until the next reload. */
void discovery_decline(struct discovery *discovery, const struct identity *identity);

/* Has the rules look at a process. */
void discovery_notice(struct discovery *discovery, pid_t pid);

void discovery_stop(struct discovery *discovery);
