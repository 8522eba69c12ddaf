/* Reads all traced processes, and gives what changed since the reading before. */
#pragma once

#include <stdint.h>

#include "link/connection.h"
#include "link/selection.h"

/* All zeroes is a new one, of all processes. */
struct sampler {
    pid_t pid; /* these two narrow it, if they are set */
    struct selector selector;
    json_t *totals;   /* the last reply of Totals, by pid; NULL before the first reading */
    int64_t began_ns; /* when that reading began */
    int64_t began_unix_ns;
};

/* Sets `*interval` to the object of `top --json`, unsorted, or at the first reading to NULL. Fails
 * as connection_call does, and then starts afresh. */
int sampler_read(struct sampler *sampler, struct connection *connection, json_t **interval);

void sampler_clear(struct sampler *sampler);
