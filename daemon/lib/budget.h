/*
 * The kernel's memory that perfd's rings, tables of Haskell threads and profiles take. It counts
 * against the unit's limit, though perfd's RSS does not show it all. Any thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/failure.h"

#define BUDGET_BYTES_DEFAULT (512UL << 20)

/* How far a request may fill the budget, in quarters. What has a smaller form gives way first. */
enum budget_share {
    BUDGET_HALF = 2,
    BUDGET_THREE_QUARTERS = 3,
    BUDGET_WHOLE = 4,
};

/* What is already taken stays, even if it is more. */
void budget_set(size_t bytes);

bool budget_has_room(size_t bytes, enum budget_share share);

/* Returns 0, or -EDQUOT. */
int budget_take(size_t bytes, enum budget_share share);
void budget_return(size_t bytes);

/* Says that there is no room for `what`, and the cure. */
int budget_refuse(struct failure *failure, const char *what);
