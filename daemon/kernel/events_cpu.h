/* Events that only this CPU model has, through libpfm4. Safe from any thread. */
#pragma once

#include "kernel/events_named.h"

/* Fills in `event`. Returns -ENOENT, with no failure set, if the CPU has no such name. */
int events_cpu_find(const char *name, struct event *event, struct failure *failure);

/* Returns whether libpfm4 knows this CPU. */
bool events_cpu_offer_all(struct nearest_name *nearest);
