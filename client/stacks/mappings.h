/*
 * What a process had mapped at which time. It joins two sources: listings of /proc/PID/maps, and
 * the kernel's record of each new mapping. Times are those of CLOCK_MONOTONIC.
 */
#pragma once

#include "stacks/process.h"
#include "stacks/ranges.h"

#define MAPPINGS_ADDED_MAX (1 << 18) /* any more are a gap */
#define MAPPINGS_LISTINGS_KEPT 3
#define MAPPINGS_GAPS_MAX 8 /* any more widen the last */

struct mapped {
    struct image *image; /* NULL for code in no file */
    uint64_t bias;       /* an address less this is the file's own */
    bool is_readable;    /* the image has a file, and that has this code */
};

struct period {
    uint64_t from_ns, until_ns;
};

struct known_mapping {
    struct mapping mapping;
    bool is_listed;     /* it was there at some time in `when`; else it was mapped just then */
    struct period when; /* of the reading of its listing */
    bool is_opened;     /* `mapped` has been filled in */
    struct mapped mapped;
};

/* All zeroes is an empty one. */
struct mappings {
    struct known_mapping *items;
    size_t count, capacity;
    struct ranges index;                        /* of `items`; stale if it has fewer */
    uint64_t listed_ns[MAPPINGS_LISTINGS_KEPT]; /* the newest first */
    struct period recorded; /* every new mapping in it is known, but for the gaps */
    struct period gaps[MAPPINGS_GAPS_MAX];
    size_t gap_count;
};

/* Takes the text of process_read_maps, which it changes, and forgets what has grown old. */
void mappings_list(struct mappings *mappings, char *maps, struct period when);

void mappings_add(struct mappings *mappings, const struct mapping *mapping, uint64_t time_ns);
void mappings_add_gap(struct mappings *mappings, struct period gap);

bool mappings_is_in_last_listing(const struct mappings *mappings,
                                 const struct known_mapping *known);

/* What surely held the address at that time; or NULL. At time 0, the last listing decides. The
 * result lives until the next change. */
struct known_mapping *mappings_find(struct mappings *mappings, uint64_t address, uint64_t time_ns);

void mappings_clear(struct mappings *mappings);
