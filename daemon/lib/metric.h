/* What perfd and perfctl know of each metric. The rows are in include/perfd/metrics.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <perfd/metrics.h>

#define METRIC_OF_ROW(id, ...) METRIC_##id,

/* clang-format off */
enum metric {
    METRIC_ROWS(METRIC_OF_ROW, METRIC_OF_ROW, METRIC_OF_ROW, METRIC_OF_ROW)
    METRIC_NAMED_COUNT,
    /* The rest have no row. They are reported under the name of an event, or of another metric. */
    METRIC_FAULTS = METRIC_NAMED_COUNT,
    METRIC_SWITCHES,
    METRIC_CORRECTED_WALL,
    METRIC_CORRECTED_CPU,
    METRIC_COUNTERS,
    METRIC_MAX = METRIC_COUNTERS + PROCESS_COUNTERS_MAX,
    METRIC_NONE = METRIC_MAX,
};
/* clang-format on */

/* What a metric needs in order to be measured. */
enum metric_need {
    NEEDS_HASKELL = 1 << 0,
    NEEDS_GC = 1 << 1, /* that no collection goes unseen */
    NEEDS_ALLOC = 1 << 2,
    NEEDS_WHOLE_PROCESS = 1 << 3,
    NEEDS_RUN_DELAY = 1 << 4,
    NEEDS_PRICE = 1 << 5,       /* of a probe's trap */
    NEEDS_FORKS = 1 << 6,       /* that no fork goes unseen */
    NEEDS_WAKEUPS = 1 << 7,     /* that it is seen who ends a wait */
    NEEDS_GENERATIONS = 1 << 8, /* that major collections are told from minor ones */
};

struct metric_info {
    const char *name;
    const char *unit;  /* "ns", "bytes" or "count" */
    const char *title; /* of its column */
    enum metric part_of;
    const char *part_title; /* among the parts of that metric */
    const char *cause;      /* why a window was slow, if this part stands out */
    const char *reason;     /* a cause of waiting in one word, as in a profile's samples */
    const char *frame;      /* what ends the stacks of those samples, if not "[blocked]" */
    const char *leads_for; /* the metric in whose place it is shown and gated, if there are forks */
    unsigned needs;
    bool estimated; /* for a whole row, so single windows have no value */
    bool in_totals; /* the method Totals has it, for perfctl top */
    /* Its Prometheus histogram. Without a name there is only a counter of the total. */
    struct {
        const char *name;
        const char *help;
        unsigned first_bound;
    } exported;
};

extern const struct metric_info metric_table[METRIC_NAMED_COUNT];

/* The metric with exactly that name, or METRIC_NONE. */
enum metric metric_named(const char *name);

/* Why a report may lack the metric without giving a reason; or null if it may not. */
const char *metric_why_absent(enum metric metric);

/* The cause of waiting that a meter counts. */
enum metric metric_of_wait(uint64_t meter);

/* What a running total has gained. One that went back has gained nothing. */
static inline uint64_t metric_gain(uint64_t from, uint64_t to)
{
    return (int64_t)(to - from) > 0 ? to - from : 0;
}

#define METRIC_SET_WORDS (METRIC_NONE / 64 + 1)

/* All zeroes is an empty one. */
struct metric_set {
    uint64_t words[METRIC_SET_WORDS];
};

static inline bool metric_set_has(const struct metric_set *set, enum metric metric)
{
    return set->words[metric / 64] >> metric % 64 & 1;
}

static inline void metric_set_add(struct metric_set *set, enum metric metric)
{
    set->words[metric / 64] |= 1ULL << metric % 64;
}

static inline void metric_set_remove(struct metric_set *set, enum metric metric)
{
    set->words[metric / 64] &= ~(1ULL << metric % 64);
}

/* How many members come before that metric: its index among values that are packed by the set. */
unsigned metric_set_rank(const struct metric_set *set, enum metric metric);

static inline unsigned metric_set_size(const struct metric_set *set)
{
    return metric_set_rank(set, METRIC_MAX);
}

/* Copies the members' values from an array by metric, in order. Returns the end of `packed`. */
uint64_t *metric_set_pack(const struct metric_set *set, const uint64_t *values, uint64_t *packed);

/* What each window has when the needs in `met` are met, counters and corrected times aside. */
struct metric_set metric_set_possible(unsigned met);
