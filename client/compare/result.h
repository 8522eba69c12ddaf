/* What a comparison found. docs/compare.md says what the fields mean. */
#pragma once

#include "compare/change.h"
#include "compare/side.h"

#define COMPARE_CONFIDENCE 0.95

struct gate {
    const char *metrics; /* as typed; NULL compares all, and gates the steady ones */
    enum stat_id stat;   /* the mean, p50 or p99 */
    double threshold;    /* a share */
    bool allow_missing;
};

enum verdict {
    VERDICT_OK,
    VERDICT_UNCLEAR,
    VERDICT_BETTER,
    VERDICT_UNLIKE, /* it would be better, but the tag's answers have changed */
    VERDICT_WORSE,
    VERDICT_TOO_FEW,
    VERDICT_UNKNOWN
};

/* One metric of one tag. If it has gone from the new side, only the first line is set. */
struct finding {
    const char *tag, *metric, *unit;
    bool gated;
    const struct stats_list *old_runs, *new_runs;
    struct change change;
    enum verdict verdict;
    bool outside;      /* it is of the work outside every window, and of no tag */
    bool of_responses; /* it is the share of a class of statuses */
};
struct findings LIST_OF(struct finding);

enum outcome {
    OUTCOME_PASS,
    OUTCOME_UNDECIDED,
    OUTCOME_REGRESSION
};

struct comparison {
    struct region *region;
    const struct side *old, *new;
    struct gate gate;
    bool unlike_causes; /* an earlier perfd measured some files, and told waits apart otherwise */
    struct findings changes, gone_metrics;
    struct counts_list new_tags, gone_tags;
    struct strings warnings, failures;
    enum outcome outcome;
};

/* Appends a sentence to `warnings` or `failures`. */
#define comparison_add(result, list, ...)                                                          \
    LIST_ADD_NEW((result)->region, list, region_format((result)->region, __VA_ARGS__))
