/* Turns the replies of Samples for one process into entries of a profile. */
#pragma once

#include "sampling/filter.h"

#define COLLECTOR_SLEEPERS_MAX 65536 /* as in perfd */
#define COLLECTOR_TAGS_MAX 8

/* What all the processes of one profile add to. */
struct collected {
    const struct options *options;
    struct profile *profile;
    struct filter_counts counts;
    struct profile_info info;
    struct region region;
    struct strings tags; /* some that samples were in */
    bool failed;         /* for some process, or before the end */
};

struct collector;

/* Opens the process's files. Says why it cannot and returns NULL. */
struct collector *collector_new(struct collected *collected, pid_t pid, bool haskell);

/* Leaves its advice in the notes. */
void collector_free(struct collector *collector);

void collector_take(struct collector *collector, const struct samples_reply *reply);
