/* Who ended each wait, and whether that thread worked for a window of the one that waited. */
#pragma once

#include "model/state.h"

/* Takes the values of a RECORD_PROGRESS. */
void wakes_take_progress(struct model *model, uint64_t id, const uint64_t *values);

/* Adds a wait to the thread's windows, and to its work for others. */
void wakes_take_wait(struct model *model, struct thread *thread, struct wait_seen *seen);
