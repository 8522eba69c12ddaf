/*
 * Chooses the period of a counter that is sampled. The kernel's own adaptation falls to 1 on an
 * idle CPU, and then throttles the start of the next burst. This follows the highest recent rate,
 * and changes seldom, since each change forgets the events since the last sample.
 */
#pragma once

#include <stdint.h>

#define PACING_REVIEW_NS 10000000
#define PACING_HALF_LIFE_NS 5e9

struct pacing {
    uint64_t period;
    double peak; /* events per interval */
};

/* `events` were counted on the busiest CPU in `passed_ns`. */
void pacing_review(struct pacing *pacing, uint64_t events, uint64_t passed_ns,
                   uint64_t interval_ns);
