/* Finds out whether an event really counts here, and words the reason if it does not. */
#pragma once

#include "kernel/counters.h"
#include "kernel/pmu.h"

/*
 * Returns false, with the reason, for an event that could only give a misleading figure. Whether
 * it opens on each CPU is left to the caller.
 */
bool counters_trial_passes(const struct pmus *pmus, const struct event *event,
                           char reason[COUNTER_REASON_MAX]);

/* Words an error of pmu_open or pmu_read. */
void counters_trial_explain(const struct pmus *pmus, const struct event *event, int error,
                            char reason[COUNTER_REASON_MAX]);
