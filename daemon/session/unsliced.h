/*
 * What stands in for missing probes: the model is told of them, a timer samples the processes that
 * lack slices, and their threads, whose ends go unseen, are forgotten once there are many.
 */
#pragma once

#include "session/shared.h"

/* Returns 0 or a negative errno. */
int unsliced_new(struct manager *manager, struct unsliced **result);
void unsliced_free(struct unsliced *unsliced);

/* Tells BPF and the model that just these classes of perfd/detail.h are missing from now on. */
void unsliced_set_missing(struct session *session, unsigned missing);

/* After a change in what the session's holders need. */
void unsliced_review(struct session *session);
