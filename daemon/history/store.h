/* Adding digests to the history's file, and adding up what it holds. These wait for the disk. */
#pragma once

#include "history/database.h"
#include "history/digest.h"

#define STORE_TAGS_MAX 512  /* of a period; any more share TAG_OVERFLOW */
#define STORE_SLOW_KEPT 10  /* of a tag in a period */
#define STORE_BUILDS_MAX 64 /* that a reading names */

/*
 * Which hours of the history go. The time of day can be wrong, so the file remembers each setting
 * that the clock has had in the last EXPIRY_KEPT_DAYS of running, and an hour goes only if all
 * agree.
 */
#define EXPIRY_KEPT_DAYS 8
/* Two readings of the time of day that disagree by less are of one setting of the clock. */
#define EXPIRY_SLACK_S 60

struct expiry_clock {
    uint64_t unix_s;
    uint64_t passed_s; /* since the last expiry that was committed, by a clock that nobody sets */
};

struct store_usage {
    uint64_t bytes;
    uint64_t oldest_unix_ns; /* 0 if it is empty */
    bool trimmed;            /* the size limit has just cost it a period */
};

/* Adds all of the list or none, and forgets what is too old or too much. Fails as database_end. */
int store_write(struct database *database, const struct digest *digests, struct expiry_clock now,
                uint64_t bytes_max, struct store_usage *usage, struct failure *failure);

/* Texts may be null, and bounds 0. */
struct store_filter {
    const char *unit; /* or service */
    const char *comm;
    const char *build_id; /* its start */
    uint64_t since_unix_ns;
    uint64_t until_unix_ns;
    bool slowest;
};

struct store_build {
    char id[129];
    uint64_t first_unix_ns;
    uint64_t last_unix_ns;
};

struct store_reading {
    struct digest *sum;  /* owned, even after a failure; its source is that of the latest period */
    uint64_t recorded_s; /* seconds in which some process was recorded */
    struct store_build builds[STORE_BUILDS_MAX];
    size_t build_count;
    bool more_builds;
};

/*
 * Adds up the periods that reach into the range, which ends at the present unless it has an end.
 * `unwritten` is a list, perhaps empty, that counts as a part of the file. Fails with -ENOENT, or
 * as database_end.
 */
int store_read(struct database *database, const struct digest *unwritten,
               const struct store_filter *filter, uint64_t now_unix_s,
               struct store_reading *reading, struct failure *failure);
