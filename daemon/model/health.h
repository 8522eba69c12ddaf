/* The health of one process, or of several, as a report, the ledger and the history all keep it. */
#pragma once

#include <stdbool.h>

#include "lib/hash.h"
#include "model/stat.h"

#define HEALTH_TAGS_MAX 4096 /* any more share TAG_OVERFLOW */
#define HEALTH_REASON_MAX 256

enum pause_kind {
    PAUSE_MINOR,
    PAUSE_MAJOR,
    PAUSE_KINDS,
};

enum health_part {
    HEALTH_PAUSES,
    HEALTH_OPEN,
    HEALTH_HEAP, /* from here on, each is one number */
    HEALTH_LIVE,
    HEALTH_THREADS,
    HEALTH_PARTS,
};

/* In replies and in the history's file. */
extern const char *const health_part_names[HEALTH_PARTS];

/* One that is neither known nor has a reason does not apply, as a heap in a native program. */
struct health_figure {
    bool known;
    uint64_t value;
    uint64_t age_ns;
    char why_not[HEALTH_REASON_MAX];
};

struct open_tag {
    char *text;
    uint64_t count;
    uint64_t oldest_ns;
    UT_hash_handle hh;
};

/* All zeroes is an empty one. */
struct health {
    struct health_figure parts[HEALTH_PARTS];
    struct stat_summary pauses[PAUSE_KINDS];
    uint64_t unmeasured_ns; /* in which collections had no probes */
    uint64_t lost_pauses;
    struct open_tag *open;
    uint64_t uncertain; /* windows that are not in `open`, since their end may have been lost */
};

/* How the counts of open windows join. */
enum health_joining {
    HEALTH_AT_ONCE,   /* those of processes side by side add up */
    HEALTH_OVER_TIME, /* the highest stands */
};

/* The highest value stands. */
void health_set(struct health *health, enum health_part part, uint64_t value, uint64_t age_ns);

/* The first reason stands, and only while no value is known. */
void health_explain(struct health *health, enum health_part part, const char *why_not);

void health_add_open(struct health *health, const char *tag, uint64_t count, uint64_t oldest_ns,
                     enum health_joining joining);

void health_merge_pauses(struct health *into, const struct health *from);
void health_merge(struct health *into, const struct health *from, enum health_joining joining);

/* What it holds beside the structure. */
size_t health_bytes(const struct health *health);
void health_clear(struct health *health);
