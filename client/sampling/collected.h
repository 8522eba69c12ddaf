/* What all the processes of one profile add to. */
#pragma once

#include "sampling/filter.h"

#define COLLECTOR_TAGS_MAX 8

struct collected {
    const struct options *options;
    struct profile *profile;
    struct filter_counts counts;
    struct profile_info info;
    struct region region;
    struct strings tags; /* some that samples were in */
    int64_t earlier_ns;  /* for how long the waits in earlier.h were counted, over all processes */
    bool failed;         /* for some process, or before the end */
};
