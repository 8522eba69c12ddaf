/* The handles with which a thread that exists already works for another thread's windows. */
#pragma once

#include "model/state.h"

/* Past this, the oldest is forgotten. Should it then serve, its windows lose the forks' figures. */
#define JOB_OFFERS_MAX 65536

/* The thread's totals must be those at the hit. */
void jobs_take(struct model *model, struct thread *thread, const struct job_hit *hit);

void jobs_clear(struct model *model);
