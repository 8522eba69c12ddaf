/*
 * Which hours of the history go. The time of day can be wrong, so the file remembers each setting
 * that the clock has had in the last STORE_KEPT_DAYS of running, and an hour goes only if all
 * agree.
 */
#pragma once

#include "history/database.h"

/* Two readings of the time of day that disagree by less are of one setting of the clock. */
#define EXPIRY_SLACK_S 60

struct expiry_clock {
    uint64_t unix_s;
    uint64_t passed_s; /* since the last expiry that was committed, by a clock that nobody sets */
};

/* Within a transaction that writes: deletes the periods that are too old, or still to come. */
void expiry_apply(struct database *database, struct expiry_clock now);
