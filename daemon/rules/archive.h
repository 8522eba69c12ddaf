/* The history's file, as its own thread opens, writes and reads it. */
#pragma once

#include "history/store.h"
#include "lib/pool.h"

#define ARCHIVE_STOPPED "the history has stopped: %s. Reloading perfd tries again"
#define ARCHIVE_WAITING                                                                            \
    "the history cannot be written: %s. Its figures wait in memory, and are lost if perfd stops "  \
    "first"

struct history_query {
    struct store_filter filter; /* its texts must last until `done` */
    /* On the history's thread, unless it fails. `stopped` says why nothing is written, or is null.
     */
    void (*read)(struct history_query *query, const struct store_reading *reading,
                 const char *stopped);
    /* Then on the event loop. */
    void (*done)(struct history_query *query, const struct failure *failure);
    unsigned cuts_due;                 /* of processes whose records are still being read */
    struct history_query *prev, *next; /* among those that wait */
};

/* While an errand is out, only the history's thread touches this. */
struct archive {
    char *directory;
    struct database *database;
    struct failure stopped;
    struct store_usage usage;
    uint64_t written_s; /* the last write, or the start, on the monotonic clock */
};

/* Opens the file if need be, writes, and then reads if there is a query. */
struct errand {
    struct job job;
    struct history *history;
    bool reopens;
    uint64_t bytes_max;
    struct digest *digests; /* left for another try if they cannot be written */
    size_t bytes;
    struct history_query *query;
    struct failure failure;
};

/* Waiting would not mend a damaged file, and another perfd records the same windows. */
bool archive_stopped_for_good(const struct failure *stopped);

void archive_run(struct archive *archive, struct errand *errand);

/* Only the writing of an errand. */
void archive_write(struct archive *archive, struct errand *errand);

void archive_close(struct archive *archive);
