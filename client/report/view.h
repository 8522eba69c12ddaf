/* What the user wants to see of a report: which rows and metrics, grouped and sorted how. */
#pragma once

#include <stdbool.h>

#include "report/metrics.h"
#include "report/rows.h"

/* All zero is the default. */
struct view {
    const char *tag;     /* a glob */
    const char *metrics; /* comma-separated, as typed */
    char sort_metric[METRICS_NAME_BYTES];
    enum stat_id sort_stat; /* set along with sort_metric */
    size_t limit;
    enum rows_by by;
    bool fold; /* tags with many threads, for a table */
    bool detail;
    bool histogram;
    bool narrowed; /* the report lacks usual metrics, so list those that it has */
    bool others;
    bool corrected;
};

/* These return 0 or -EINVAL. */
int view_parse_by(struct view *view, const char *text);
int view_parse_sort(struct view *view, const char *text);

/* Copies the next name of a comma-separated list, which may be NULL, and moves past it. */
bool view_next_name(const char **list, char name[METRICS_NAME_BYTES]);

/* Whether such a list names the metric. */
bool view_names(const char *list, const char *metric);

bool view_wants_tag(const struct view *view, const char *tag);

/* Whether the view names only metrics that exist, given a report or, before there is one, a
 * Process. Says which does not and returns -EINVAL. */
int view_check(const struct view *view, const struct report *source);

/* The first step of view_windows, which does no harm if it is taken twice. */
void view_keep_tags(const struct view *view, struct report *report);

/* Turns a report by thread into the view, in place. What cannot be done goes into its notes. */
void view_windows(const struct view *view, struct report *report);
void view_threads(const struct view *view, struct report *report);
