/* A census of a heap, or a series of them, as it is shown and saved. docs/reports.md has the JSON.
 */
#pragma once

#include "report/codec.h"
#include "report/holders.h"

#define CENSUS_SCHEMA 1
#define CENSUS_SERIES_MAX 10000
/* In the histories of all kinds. The file then takes under 50 MiB. */
#define CENSUS_CHANGES_MAX 2000000

enum census_part {
    CENSUS_OLD,
    CENSUS_YOUNG,
    CENSUS_LARGE,
    CENSUS_PINNED,
    CENSUS_FREE,
    CENSUS_OUTSIDE,
    CENSUS_PARTS
};

#define CENSUS_TYPES 8
extern const struct census_type_words {
    const char *type, *plural;
} census_type_words[CENSUS_TYPES];

struct census_memory {
    struct number rss_bytes, bytes[CENSUS_PARTS];
    RECORD;
};

struct census_totals {
    struct number unix_ns, elapsed_ns; /* the latter since the first of a series */
    struct number total_bytes, maybe_garbage_bytes, major_collections;
    struct census_memory memory;
    RECORD;
};

struct census_kind {
    const char *key; /* for census_obtain_kind */
    const char *name, *package, *type;
    struct number count, bytes;
    /* Of a series. A bucket is the index of a census and the bytes from then on; before the first
     * they are 0. */
    struct buckets history;
    size_t history_capacity;
    struct number growth_bytes;
    struct number old_count; /* of a comparison */
    RECORD;
};
struct census_kinds LIST_OF(struct census_kind);

struct census {
    struct region *region; /* holds the rest */
    struct number schema, pid, generations;
    const char *comm, *exe, *unit;
    bool nonmoving, after_gc;
    struct census_totals last;
    struct census_kinds kinds;
    struct number omitted_kinds, omitted_bytes;
    struct LIST_OF(struct census_totals) series; /* not `present` for a single census */
    struct holders holders;                      /* `present` only if they were asked for */
    struct strings notes;
    RECORD;
};

/* Whether it is meant for a census, and not a report. */
bool census_is_one(const json_t *json);

/* Returns NULL, and in `*problem` a sentence, unless its figures agree with each other. */
struct census *census_decode(struct region *region, json_t *json, const char **problem);
void census_write(struct writer *writer, const struct census *census);

/* Only the process, and the totals of the last census. */
void census_write_head(struct writer *writer, const char *key, const struct census *census);

/* The kind of that name, package and type, which is added with no objects if it is new. */
struct census_kind *census_obtain_kind(struct census *census, const char *name, const char *package,
                                       const char *type);

/* Its bytes in the census of that index in the series. */
double census_bytes_at(const struct census_kind *kind, size_t index);

/* How often it was larger than in the census before. */
size_t census_rises(const struct census_kind *kind);

/* Sets each kind's growth from its history, and puts the largest kind first. */
void census_settle(struct census *census);

/* A new list, with the highest rank first. NULL ranks a series by growth, and else by size. */
struct census_kinds census_ranked(const struct census *census,
                                  double (*rank)(const void *kind, const void *unused));

/* Leaves out all kinds but the first `limit` of that order, and counts the rest as omitted. */
void census_limit(struct census *census, size_t limit);

static inline bool census_is_series(const struct census *census)
{
    return census->series.count > 1;
}
