/* The figures of one tag, as a span, the ledger of services and the history all keep them. */
#pragma once

#include <perfd/detail.h>

#include "lib/metric.h"
#include "model/stat.h"
#include "model/statuses.h"

#define LEGEND_MAX (METRIC_NAMED_COUNT + 48) /* metrics of any more names are not kept */

/* In the order of TAG_COLUMNS in history/schema.h. */
enum tag_sum {
    /* What became of markers that made no measured window. */
    TAG_POINTS,
    TAG_UNMATCHED_END,
    TAG_CROSSED,  /* windows that closed on another thread */
    TAG_UNCLOSED, /* these four are in the order of enum window_fate */
    TAG_CUT,
    TAG_BROKEN,
    TAG_EVICTED,
    TAG_LATE_ENDS, /* of windows that are counted among those already */
    TAG_HUNG_UP,   /* of the unclosed, requests whose connection ended first */
    TAG_MARKER_SUMS,
    /* Of the measured windows. */
    TAG_WINDOWS = TAG_MARKER_SUMS,
    TAG_SELF_WALL_NS,
    TAG_SELF_CPU_NS,
    TAG_USER_TICKED_NS,
    TAG_SYSTEM_TICKED_NS,
    /* Windows during which any class of probes was missing, and then each class. */
    TAG_REDUCED,
    TAG_WITHOUT_CLASS,
    /* Windows that have an estimate in place of that metric, and the sum of those. */
    TAG_CPU_ESTIMATES = TAG_WITHOUT_CLASS + DETAIL_CLASSES,
    TAG_CPU_ESTIMATED_NS,
    TAG_WITH_FORKS_ESTIMATES,
    TAG_WITH_FORKS_ESTIMATED_NS,
    TAG_SHARED, /* requests that have only their wall time: see requests.h */
    TAG_STORED_SUMS,
    /* The history has no columns for the rest. */
    TAG_CLAMPED = TAG_STORED_SUMS, /* windows whose parts read more than their wall time */
    TAG_CLAMPED_NS,                /* by how much */
    TAG_SUMS,
};

/* All zeroes is an empty one. In a tally, a metric's slot is its enum metric. */
struct figures {
    uint64_t sums[TAG_SUMS];
    size_t slot_count;
    struct stat_summary *stats; /* by slot */
    uint64_t *uncounted_ns;     /* likewise; null until a counter is scaled */
    struct statuses statuses;
    bool mirrored; /* in a tally: no window had forks, so their slots read as the thread's own */
};

struct legend_entry {
    char *name;
    char unit[8];
    unsigned slot;
    bool corrected;   /* for the cost of the probes */
    bool totals_only; /* a merge takes only its count and total */
};

/*
 * Which metric is in which slot, for all the figures of one owner. Processes count different
 * events, so figures of several are matched by name. All zeroes is an empty one.
 */
struct legend {
    struct legend_entry *entries;
    size_t count;
};

/* Copies the texts. The result lasts until the next call; past LEGEND_MAX it is null. */
struct legend_entry *legend_add(struct legend *legend, const char *name, const char *unit,
                                bool corrected, unsigned slot);

/* The same in a slot of its own, unless the name is there already. */
struct legend_entry *legend_intern(struct legend *legend, const char *name, const char *unit,
                                   bool corrected);

/* Null if there is none. */
struct legend_entry *legend_find(const struct legend *legend, const char *name, bool corrected);
void legend_clear(struct legend *legend);

/* Makes sure of that many slots. Returns by how much figures_bytes has grown, as does the next. */
size_t figures_reserve(struct figures *figures, size_t slot_count);
size_t figures_add_uncounted(struct figures *figures, unsigned slot, uint64_t uncounted_ns);

/* Gives the metrics with forks their own figures, if they are mirrored. Returns likewise. */
size_t figures_unmirror(struct figures *figures);

/* Any slot may be read. One that holds nothing has a count of 0. */
const struct stat_summary *figures_stat(const struct figures *figures, unsigned slot);
uint64_t figures_uncounted_ns(const struct figures *figures, unsigned slot);

/* Adds `from`, whose metrics it enters in `legend`. Without the legends, slot goes to slot. */
void figures_merge(struct figures *into, struct legend *legend, const struct figures *from,
                   const struct legend *from_legend);

/* What it holds beside the structure. */
size_t figures_bytes(const struct figures *figures);
void figures_clear(struct figures *figures);

/* The classes of probes that were missing during some of its windows. */
static inline unsigned figures_missing(const struct figures *figures)
{
    unsigned missing = 0;

    for (unsigned i = 0; i < DETAIL_CLASSES; i++)
        missing |= figures->sums[TAG_WITHOUT_CLASS + i] ? 1U << i : 0;
    return missing;
}

static inline void sums_add(uint64_t *into, const uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        into[i] += from[i];
}
