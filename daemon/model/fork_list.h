/* Which forks a slow window shows: the costliest, and the last to end. */
#pragma once

#include "model/window.h"

/* Call it after forks_measure. */
void fork_list_make(const struct window *window, struct slow_forks *forks);

/*
 * If many of a crew's workers have ended, takes out those that can no longer be shown. Returns them
 * as a list, for the caller to free.
 */
struct worker *fork_list_trim(struct crew *crew);
