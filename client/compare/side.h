/* One side of a comparison: the saved reports of one or more runs, reduced to a row per tag. */
#pragma once

#include "report/census.h"
#include "report/responses.h"
#include "report/stats.h"

#define SIDE_MAX_FILES 256
/* The share of its windows that may lack figures with forks, in a file that `knows_forks`. */
#define SIDE_FORKS_MISSING_MAX 0.01

struct side_file {
    const char *name;
    const struct report *head; /* what qualifies its figures */
    bool mixed_builds;
    /* Of all its tags. */
    double windows, unmeasured; /* the latter are windows whose work counts as outside */
    bool forked, knows_forks;
};
struct side_files LIST_OF(struct side_file);

/* What became of a tag's HTTP requests in one run. Class 0 is those that got no whole response. */
struct side_answers {
    double requests, of_class[RESPONSES_CLASSES];
};

struct side_tag {
    const char *tag;
    struct number count;         /* of windows */
    struct stats_groups metrics; /* each run's statistics */
    bool reduced;                /* probes were dropped for some of its windows */
    struct strings inexact;      /* the metrics that this left estimated, or out of some windows */
    struct LIST_OF(struct side_answers) answers;
    struct number shared; /* as in a row */
};

/* All zero but for the last three is an empty one. */
struct side {
    struct region region; /* holds the rest */
    struct side_files files;
    struct census *census; /* if its one file is that, and no report */
    struct LIST_OF(struct side_tag) tags;
    struct named_texts units, unavailable;
    const char *probed_tag; /* of which the probes are a notable share, or NULL */
    struct probe_cost probed;
    bool markers_only; /* some row is corrected for its own markers and no other probe */
    const char *glob;  /* of the tags to keep, or NULL */
    bool corrected;    /* whether to take the corrected times */
    bool means_only;   /* whether to drop the histograms, which are most of a report */
};

/* Whether some thread is known to have worked for one of its windows. */
bool side_tag_forked(const struct side_tag *tag);

/* These say what is wrong and return -EINVAL. A path is a file, "-", or a directory whose *.json
 * files are read. side_add changes the report, and copies what it keeps. */
int side_read(struct side *side, const char *path);
int side_add(struct side *side, const char *name, struct report *report);
