/* Reads all traced processes, and gives what changed since the reading before. */
#pragma once

#include <stdint.h>

#include "link/connection.h"
#include "link/selection.h"
#include "top/activity.h"

/* All zeroes is a new one, of all processes. */
struct sampler {
    pid_t pid; /* these two narrow it, if they are set */
    struct selector selector;
    struct region region;
    struct LIST_OF(struct reading) readings; /* the last of each process */
    int64_t began_ns;                        /* when those began; 0 before the first */
    int64_t began_unix_ns;
};

/* Sets `*result`, which the caller frees, or at the first reading to NULL. Fails as
 * connection_read does, and then starts afresh. */
int sampler_read(struct sampler *sampler, struct connection *connection, struct activity **result);

void sampler_clear(struct sampler *sampler);
