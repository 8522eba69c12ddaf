/*
 * Figures by tag and metric name that own all their memory, and so can go to another thread: what
 * a service adds to one hour of the history, or the sum of the hours that a query has read.
 */
#pragma once

#include "model/figures.h"
#include "model/health.h"
#include "model/slow.h"

#define HOUR_S 3600
#define HOUR_NS (HOUR_S * 1000000000ULL)
#define DIGEST_TAGS_MAX 4096 /* any more share TAG_OVERFLOW */
#define DIGEST_REMARKS_MAX 64

/* These two are in the order of the columns in schema.h. */
enum source_text {
    SOURCE_SERVICE,
    SOURCE_UNIT,
    SOURCE_COMM,
    SOURCE_EXE,
    SOURCE_BUILD_ID,
    SOURCE_RUNTIME,
    SOURCE_RUNTIME_VERSION,
    SOURCE_CPU_MODEL,
    SOURCE_GOVERNOR,
    SOURCE_TEXTS,
};

enum period_sum {
    PERIOD_TRACED_NS,
    PERIOD_COVERED_NS,
    PERIOD_PROBE_NS,
    PERIOD_PAUSES,
    PERIOD_CPU_NS,
    PERIOD_PAUSED_CPU_NS,
    PERIOD_CPU_IN_WINDOWS_NS,
    PERIOD_MARKERS,
    PERIOD_MARKERS_NS,
    PERIOD_LOST,
    PERIOD_LAYOUT_ERRORS,
    PERIOD_SUMS,
};

struct digest_window {
    uint64_t wall_ns;
    uint64_t start_unix_ns;
    char *json; /* an object with its other fields */
};

struct digest_tag {
    char *text;
    struct figures figures;
    struct digest_window windows[SLOW_KEPT]; /* slowest first */
    size_t window_count;
    uint64_t dropped_ns;
    UT_hash_handle hh;
};

/* Why a metric is unavailable, or with an empty `metric` a note. */
struct digest_remark {
    char *metric;
    char *text;
};

/* All zeroes is an empty one. */
struct digest {
    char *source[SOURCE_TEXTS]; /* null until set; empty if unknown */
    uint64_t pid;               /* the last one */
    uint64_t hour_unix_ns;
    uint64_t first_unix_ns;
    uint64_t last_unix_ns;
    uint8_t seconds[HOUR_S / 8]; /* of the hour, in which some process was recorded */
    uint64_t sums[PERIOD_SUMS];
    struct digest_tag *tags;
    struct legend legend; /* of their figures */
    struct health health;
    struct digest_remark remarks[DIGEST_REMARKS_MAX];
    size_t remark_count;
    struct digest *prev, *next;
};

void digest_free(struct digest *list);
size_t digest_bytes(const struct digest *digest);

void digest_set_source(struct digest *digest, const char *const source[SOURCE_TEXTS]);

/* Widens first and last. */
void digest_cover(struct digest *digest, uint64_t first_unix_ns, uint64_t last_unix_ns);

/* The same, for the part of that time that lies in its hour, whose seconds it marks. */
void digest_cover_hour(struct digest *digest, uint64_t first_unix_ns, uint64_t last_unix_ns);

void digest_remark(struct digest *digest, const char *metric, const char *text);

/* Makes the entry if need be. */
struct digest_tag *digest_tag(struct digest *digest, const char *text);

/* Notes that a window of that wall time is not kept. */
void digest_drop(struct digest_tag *tag, uint64_t wall_ns);

/* Whether a window of that wall time would be kept. If not, it counts as dropped. */
bool digest_admits(struct digest_tag *tag, uint64_t wall_ns);

/* For one that is admitted. Takes its text. */
void digest_add_window(struct digest_tag *tag, struct digest_window window);
