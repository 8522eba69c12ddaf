/* Has perfd sample the chosen processes until the duration, a signal or their end. */
#pragma once

#include "sampling/collector.h"

#define GATHER_POLL_NS 100000000

struct gathered {
    struct harvest harvest;
    struct profile_info info; /* but for its notes; its texts lie in `texts` */
    json_t *texts;
    bool failed; /* for some process, or before the end */
};

/* Returns whether there is a profile; if not, it has said why. Needs gather_clear in any case. */
bool gather_profile(const struct options *options, struct gathered *gathered);
void gather_clear(struct gathered *gathered);
