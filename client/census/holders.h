/* Who holds one kind of a census. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "census/progress.h"
#include "lib/failure.h"
#include "report/census.h"

#define CENSUS_CHAINS_SHOWN 5
#define CENSUS_CHAINS_SAVED 1000

/* Before the census, so that nobody waits for a refusal. Returns 0 or a negative errno. */
int census_check_holders(pid_t pid, struct failure *failure);

struct space;

/* Adds up to `chains` chains, or the default for 0, to the kind that `typed` means. Returns 0 or a
 * negative errno. */
int census_add_holders(struct census *census, struct space *space, const char *typed, size_t chains,
                       struct progress *progress, struct failure *failure);

/* The first `limit` chains, and what is left. */
void census_print_holders(FILE *out, const struct census *census, size_t limit);

/* The same with a heading and the notes. */
void census_print_holders_text(FILE *out, const struct census *census, size_t limit);
