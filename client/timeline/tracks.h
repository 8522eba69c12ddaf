/*
 * Which track each slice of a timeline goes on. Viewers draw a slice that lies within another as
 * its child, and drop one that overlaps another in part. So slices that meet on a track are of one
 * thread, and nest. A group, such as the threads with one label, has as many tracks as that takes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uthash.h>

#include "support/region.h"

#define TRACKS_GROUPS_MAX 1024 /* of one process; further threads share TRACKS_OTHERS */
#define TRACKS_MAX 16384       /* for the threads of one process */
#define TRACKS_OTHERS "(other threads)"
#define TRACKS_UNLABELLED "(no label)"

struct track_thread {
    int64_t haskell; /* 0 or 1 */
    int64_t id;
};

struct track {
    int64_t tid; /* an OS thread's own, or one that no thread can have */
    int64_t end_ns;
    struct track_thread owner;
    bool owned; /* its owner has open windows, which belong here */
    bool held;  /* and no other thread may take it */
    UT_hash_handle hh;
};

struct track_group {
    char *key;
    char *name;
    struct LIST_OF(struct track) tracks;
    UT_hash_handle hh;
};

/* All zeroes is an empty one, but for `last_tid`. */
struct tracks {
    int64_t *last_tid; /* shared by the processes of one file; starts as TRACKS_FIRST_TID */
    struct track_group *groups;
    struct track *owned;
    struct region region;
    size_t count;
};

/* Above the kernel's highest pid_max. */
#define TRACKS_FIRST_TID 10000000

/* A thread's windows must come in the order of their ends. */
struct slice {
    struct track_thread thread;
    const char *label; /* or empty */
    int64_t start_ns;
    int64_t end_ns;
    int64_t outer_start_ns; /* of its thread's oldest open window; 0 if no other is open */
    bool apart;             /* it may not nest with its thread's others */
};

/* Returns the tid of the window's track, or 0 if there are too many tracks. */
int64_t tracks_place(struct tracks *tracks, const struct slice *slice);

/* For a window that is not shown. */
void tracks_skip(struct tracks *tracks, const struct slice *slice);

/* Returns the tid of a track with that name, for what belongs to no thread. */
int64_t tracks_place_own(struct tracks *tracks, const char *name, int64_t start_ns, int64_t end_ns);

/* After a loss of windows, for which tracks would otherwise be held for ever. */
void tracks_loosen(struct tracks *tracks);

void tracks_clear(struct tracks *tracks);
