/* Decides which samples of one process count. Some must wait until their window has closed. */
#pragma once

#include <jansson.h>

#include "cli/options.h"
#include "profile/profile.h"

#define SIEVE_WAITING_MAX 1048576 /* samples; any more count as undecided */

struct sieve_counts {
    uint64_t kept;
    uint64_t filtered;
    uint64_t undecided; /* their window never closed, and was not yet slow */
};

/* Samples that are alike. */
struct weighed {
    uint32_t thread;
    uint32_t stack;
    uint64_t time_ns;
    uint64_t samples;
    uint64_t weight; /* of each */
};

struct sieve;

/* All three must outlive it. */
struct sieve *sieve_new(const struct options *options, struct profile *profile,
                        struct sieve_counts *counts);
void sieve_free(struct sieve *sieve);

/* Whether a thread's label, which may be NULL, and its open `windows` let its samples count. */
bool sieve_admits(const struct sieve *sieve, const char *label, const json_t *windows);

/* For samples that were admitted. */
void sieve_add(struct sieve *sieve, const struct weighed *samples, const json_t *windows);

/* `wall_ns` is 0 for a window that was given up on. */
void sieve_close(struct sieve *sieve, uint64_t window, uint64_t wall_ns);
