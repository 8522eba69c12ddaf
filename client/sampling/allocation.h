/* Makes the weights of a profile of allocation add up to what the runtimes have counted. */
#pragma once

#include "sampling/collector.h"

struct allocating_process {
    pid_t pid;
    struct allocation_counts counts;
    uint64_t sampled_bytes; /* the weights of its samples, before any filter */
};

/* Call it once, when all samples are in the profile. It notes what was not measured by bytes. */
void allocation_settle(struct collected *collected, const struct allocating_process *processes,
                       size_t count);
