/* Decides which samples of one process count. Some must wait until their window has closed. */
#pragma once

#include "cli/options.h"
#include "profile/profile.h"
#include "sampling/reply.h"

#define FILTER_OPTIONS (OPTION(WINDOW) | OPTION(SLOWER_THAN) | OPTION(INCLUDE) | OPTION(EXCLUDE))
#define FILTER_WAITING_MAX 1048576 /* samples; any more count as undecided */

struct filter_counts {
    uint64_t kept;
    uint64_t filtered;
    uint64_t undecided; /* their window never closed, and was not yet slow */
};

/* Samples that are alike. */
struct sample_group {
    uint32_t thread;
    uint32_t stack;
    uint64_t time_ns;
    uint64_t samples;
    uint64_t weight; /* of each */
};

/* All zeroes but for the first three. */
struct filter {
    const struct options *options;
    struct profile *profile;
    struct filter_counts *counts;
    struct awaited_window *windows;
    size_t waiting_count;
};

/* Counts the samples that still wait as undecided. */
void filter_finish(struct filter *filter);

/* Whether a thread's label, which may be NULL, and its open `windows` let its samples count. */
bool filter_admits(const struct filter *filter, const char *label,
                   const struct open_windows *windows);

/* The part of that which is about windows. */
bool filter_admits_windows(const struct filter *filter, const struct open_windows *windows);

/* For samples that were admitted. */
void filter_add(struct filter *filter, const struct sample_group *samples,
                const struct open_windows *windows);

/* `wall_ns` is 0 for a window that was given up on. */
void filter_close(struct filter *filter, uint64_t window, uint64_t wall_ns);
