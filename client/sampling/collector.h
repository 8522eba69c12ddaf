/* Turns the replies of Samples for one process into entries of a profile. */
#pragma once

#include "sampling/sieve.h"

#define COLLECTOR_SLEEPERS_MAX 65536 /* as in perfd */
#define COLLECTOR_TAGS_MAX 8

/* What all the processes of one profile add to. */
struct harvest {
    const struct options *options;
    struct profile *profile;
    struct sieve_counts counts;
    uint64_t lost;
    json_t *tags;    /* an object with some tags that samples were in */
    json_t *remarks; /* holds the `notes` */
};

struct collector;

/* Opens the process's files. Says why it cannot and returns NULL. */
struct collector *collector_new(struct harvest *harvest, pid_t pid, bool haskell);

/* Leaves its advice in the notes. */
void collector_free(struct collector *collector);

void collector_take(struct collector *collector, const json_t *reply);
