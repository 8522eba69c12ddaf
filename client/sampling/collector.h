/* Turns the replies of Samples for one process into entries of a profile. */
#pragma once

#include "sampling/collected.h"

#define COLLECTOR_SLEEPERS_MAX 65536 /* as in perfd */

struct collector;

/* Opens the process's files. Says why it cannot and returns NULL. */
struct collector *collector_new(struct collected *collected, pid_t pid, bool haskell);

/* Leaves its advice in the notes. */
void collector_free(struct collector *collector);

void collector_take(struct collector *collector, const struct samples_reply *reply);
