/* Attaches to the processes that rules match, those already running and those to come. */
#pragma once

#include "rules/config.h"
#include "session/manager.h"

struct discovery;

/* Returns 0 or a negative errno. Free it in either case. */
int discovery_new(struct manager *manager, const struct config *config, struct discovery **result);

/* It must be stopped and idle. */
void discovery_free(struct discovery *discovery);

/*
 * Takes the manager's present rules: lets go of what they no longer cover, and checks every
 * process. With no rule, nothing is watched.
 */
int discovery_reload(struct discovery *discovery, struct failure *failure);

/* Leaves a process that was detached by hand alone, until the next reload. */
void discovery_decline(struct discovery *discovery, const struct identity *identity);

/* Has a process checked against the rules. */
void discovery_notice(struct discovery *discovery, pid_t pid);

void discovery_stop(struct discovery *discovery);
