/* A report as structs. docs/reports.md and docs/slow.md say what the fields mean. What a report
 * lacks is zeroed: a number is unknown, a string NULL, and a record or list not `present`. */
#pragma once

#include "lib/histogram.h"
#include "report/number.h"
#include "support/region.h"

/* `source` is what the record was decoded from, or NULL. Only the encoder reads it, to pass on
 * the fields that perfctl does not know. */
#define RECORD                                                                                     \
    bool present;                                                                                  \
    void *source

/* A truth that a report need not state. */
struct flag {
    bool known, value;
};

static inline bool flag_is_false(struct flag flag)
{
    return flag.known && !flag.value;
}

struct string {
    const char *text;
};
struct strings LIST_OF(struct string);

struct named_text {
    const char *name, *text;
};
struct named_texts LIST_OF(struct named_text);

struct named_number {
    const char *name;
    struct number value;
};
struct named_numbers LIST_OF(struct named_number);

enum stat_id {
    STAT_COUNT,
    STAT_TOTAL,
    STAT_MIN,
    STAT_MAX,
    STAT_MEAN,
    STAT_STDDEV,
    STAT_P50, /* the percentiles are in the order of histogram_percentiles */
    STAT_P90,
    STAT_P99,
    STAT_P999,
    STAT_COUNTED_SHARE,
    STAT_OUTLIERS,
    STAT_MEAN_WITHOUT_OUTLIERS,
    STAT_IDS
};

struct buckets {
    struct histogram_bucket *items; /* NULL if there is no histogram */
    size_t count;
};

/* Of an estimate, the windows that were measured exactly. */
struct measured {
    struct number of[STAT_IDS];
    struct buckets histogram;
    RECORD;
};

/* One metric in one row. */
struct stats {
    const char *metric;
    const char *unit; /* only in the reply of Services; a report has `units` */
    struct number of[STAT_IDS];
    struct buckets histogram;
    bool estimated;
    struct number samples; /* known if it was estimated because probes were dropped */
    struct measured measured;
    struct flag uneven;
    RECORD;
};
struct stats_list LIST_OF(struct stats);

struct row_thread {
    const char *kind, *label;
    struct number id;
    RECORD;
};

/* An entry of `threads` or `others`, or `total`. */
struct usage {
    struct row_thread thread;
    struct number pid, slices, cpu_ns, alloc_bytes;
    bool estimated; /* its CPU time */
    RECORD;
};
struct usages LIST_OF(struct usage);

/* The two metrics that have a self time and a correction. */
enum timed {
    TIMED_WALL,
    TIMED_CPU,
    TIMED_COUNT
};

struct self_time {
    struct number ns[TIMED_COUNT];
    RECORD;
};

struct probe_cost {
    struct number ns[TIMED_COUNT], share[TIMED_COUNT];
    bool subtracted;
    struct flag rough;
    RECORD;
};

/* The windows whose parts perfd cut to fit their wall time. */
struct clamped {
    struct number count, excess_ns;
    RECORD;
};

/* How many windows lacked any class of probes, and each class. */
struct reduced {
    struct number count, wakeups, slices, collections, forks, switches;
    RECORD;
};

struct row {
    const char *tag;
    struct row_thread thread;
    struct number pid, count;
    struct stats_list metrics, corrected;
    struct self_time self;
    struct probe_cost probes;
    struct clamped clamped;
    struct reduced reduced;
    struct named_numbers ratios, statuses;
    struct number shared; /* HTTP requests that have only a wall time */
    struct usages others;
    struct flag others_complete;
    RECORD;
};
struct rows LIST_OF(struct row);

enum count_id {
    COUNT_ALL,
    COUNT_LOST,
    COUNT_UNMATCHED_END,
    COUNT_UNCLOSED,
    COUNT_HUNG_UP, /* a part of those */
    COUNT_CUT,
    COUNT_BROKEN,
    COUNT_EVICTED,
    COUNT_LATE_ENDS,
    COUNT_CROSSED,
    COUNT_OPEN,
    COUNT_IDS
};

/* An entry of `points` or `tags`, or `anomalies`. */
struct counts {
    const char *tag;
    struct number of[COUNT_IDS];
    RECORD;
};
struct counts_list LIST_OF(struct counts);

struct slow_child {
    const char *tag;
    struct number count, wall_ns;
    RECORD;
};
struct slow_children LIST_OF(struct slow_child);

struct slow_wait {
    const char *cause, *system_call, *object, *peer, *name;
    struct number count, wall_ns, paused_ns, descriptor;
    struct row_thread waker;
    RECORD;
};
struct slow_waits LIST_OF(struct slow_wait);

/* An entry of `forks`, or `awaited`. */
struct slow_fork {
    struct row_thread thread;
    struct number after_ns, wall_ns, cpu_ns, alloc_bytes, ready_ns, queued_ns;
    struct flag last, unfinished;
    struct slow_waits waits;
    struct slow_children children;
    const char *cause;
    RECORD;
};

struct slow_one {
    struct number start_unix_ns, pid, self_wall_ns, throttled_ns, status;
    struct row_thread thread;
    struct named_numbers metrics;
    struct strings scaled, reduced;
    bool slowed_by_probes, shared;
    struct slow_children children;
    struct slow_waits waits;
    struct LIST_OF(struct slow_fork) forks;
    struct slow_fork awaited;
    const char *cause, *difference;
    const char *bulk; /* the part that is over half of its wall time, or NULL; in no JSON */
    RECORD;
};

struct slow_entry {
    const char *tag;
    struct number dropped_ns, count;
    struct LIST_OF(struct slow_one) windows;
    struct probe_cost probes;
    struct named_numbers median, statuses;
    struct flag complete;
    bool missed;
    RECORD;
};
struct slow_entries LIST_OF(struct slow_entry);

struct report_span {
    struct number start_unix_ns, duration_ns;
    RECORD;
};

struct report_range {
    struct number since_unix_ns, until_unix_ns;
    RECORD;
};

struct process_usage {
    struct number cpu_ns, cpu_in_windows_ns, alloc_bytes, alloc_in_windows_bytes;
    bool estimated; /* cpu_in_windows_ns */
    RECORD;
};

struct report_gc {
    struct number count, wall_ns;
    RECORD;
};

struct open_tag {
    const char *tag;
    struct number count, oldest_ns;
    RECORD;
};
struct open_tags LIST_OF(struct open_tag);

/* Also in the replies of Totals and Services. */
struct health {
    struct stats gc_minor_ns, gc_major_ns;
    struct number gc_unmeasured_ns, gc_lost;
    struct number heap_bytes, heap_age_ns, live_bytes, live_age_ns, threads, threads_age_ns;
    struct open_tags open;
    struct number open_uncertain;
    struct named_texts unavailable;
    RECORD;
};

struct report_http {
    struct named_numbers connections; /* by protocol */
    struct number opened_at_read;
    RECORD;
};

struct report_history {
    const char *service;
    struct number unrecorded_ns;
    struct LIST_OF(struct report) builds; /* with a build_id and a span */
    bool more_builds;
    RECORD;
};

struct reports LIST_OF(struct report);

/* An entry of `processes`, and a Process of the socket, are reports that have no figures. */
struct report {
    const char *comm, *exe, *build_id, *runtime, *runtime_version, *unit, *cpu_model, *governor;
    struct number schema, pid, coverage, overhead, markers, marker_cost_ns, omitted_rows;
    bool ended, biased;
    struct flag complete, corrected;
    struct report_span span;
    struct report_history history;
    struct reports processes;
    struct named_texts units, unavailable; /* by metric */
    struct named_texts reduced;            /* why each class of probes was dropped */
    struct strings notes, events;

    struct rows windows;
    struct counts_list points, tags;
    struct counts anomalies;
    struct process_usage process;
    struct report_http http;

    struct usages threads;
    struct usage total;
    struct report_gc gc;
    struct health health;

    struct slow_entries slow;
    struct report_range range;

    struct region *region; /* holds all of it, and takes what is computed from it */
    void *inherited;       /* in a merged report, the `source` that gives it unknown fields */
    RECORD;
};

/* A row's statistics of one metric, or NULL. */
static inline struct stats *row_stats(const struct row *row, const char *metric)
{
    return list_find(&row->metrics, metric);
}

/* NAN if it is missing, or if `stats` is NULL. */
static inline double stats_get(const struct stats *stats, enum stat_id stat)
{
    return stats ? number_get(stats->of[stat]) : NAN;
}

static inline double row_get(const struct row *row, const char *metric, enum stat_id stat)
{
    return stats_get(row_stats(row, metric), stat);
}
