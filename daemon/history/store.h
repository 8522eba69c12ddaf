/* Adding digests to the history's file, and adding up what it holds. These wait for the disk. */
#pragma once

#include "history/database.h"
#include "history/digest.h"
#include "history/expiry.h"

#define STORE_KEPT_DAYS 8
#define STORE_TAGS_MAX 512  /* of a period; any more share TAG_OVERFLOW */
#define STORE_SLOW_KEPT 10  /* of a tag in a period */
#define STORE_BUILDS_MAX 64 /* that a reading names */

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
 * Fails with -ENOENT, or as database_end.
 */
int store_read(struct database *database, const struct store_filter *filter, uint64_t now_unix_s,
               struct store_reading *reading, struct failure *failure);

/* For the two above: adds the METRIC_COLUMNS from `column` on. Returns their uncounted_ns. */
uint64_t store_merge_metric(struct database *database, sqlite3_stmt *row, int column,
                            struct stat_summary *into);

/* Likewise for the column `seconds`. */
void store_merge_seconds(struct database *database, sqlite3_stmt *row, int column,
                         uint8_t into[HOUR_S / 8]);
