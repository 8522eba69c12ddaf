/*
 * Without slices, the ends of a runtime's threads go unseen. So the model forgets those that it has
 * not heard of for longest, once there are many. One that still lives comes back as a new thread.
 */
#pragma once

#include "model/state.h"

#define IDLE_NS_MIN 500000000

/*
 * Chooses threads to forget, so that `kept` remain if enough have been idle for IDLE_NS_MIN. Those
 * with a label go last, and those with an open window never. The caller frees `*ids`.
 */
size_t idle_choose(struct model *model, size_t kept, uint64_t now_ns, uint64_t **ids);

/* Forgets a chosen one, unless it has been heard of since. `now_ns` is that of the choice. */
bool idle_forget(struct model *model, uint64_t id, uint64_t now_ns);
