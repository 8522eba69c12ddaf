/* Rows of a windows report, and how several become one. */
#pragma once

#include "report/types.h"

enum rows_by {
    ROWS_BY_THREAD,
    ROWS_BY_LABEL,
    ROWS_BY_TAG
};

/* As --by and the method Windows spell them. */
extern const char *const rows_by_names[ROWS_BY_TAG + 1];

/* A table folds a tag's threads by label when there are more than this. */
#define ROWS_FOLD_THREADS 20

struct row_group {
    const char *key; /* by tag, the tag */
    struct rows rows;
};
struct row_groups LIST_OF(struct row_group);

/* The rows of each tag, or of each tag and label, in order of first appearance. */
struct row_groups rows_partition(struct region *region, const struct rows *rows, enum rows_by by);

/* One row for each of those groups. */
struct rows rows_group(struct region *region, const struct rows *rows, enum rows_by by);

/* Whether some tag has too many threads for a table. */
bool rows_crowded(const struct report *report);

/* Folds by label the tags of a report that have too many threads, and notes it. If `by_label` is
 * not NULL, it has the rows by label, and a tag that it lacks is not folded. */
void rows_fold(struct report *report, const struct rows *by_label);

bool rows_measured(const struct rows *rows, const char *metric);

/* The row's total outside nested windows, which only wall and CPU time have. */
struct number rows_self(const struct row *row, const char *metric);

/* The total of the wall time or a part of it, as measured: only two of them can be corrected.
 * The parts are of the windows that have them all, and NAN if those cannot be told apart. */
double rows_part_ns(const struct row *row, const char *metric);

/* The wall time that a row's parts cover. Windows that closed on another thread have no parts. */
double rows_split_wall_ns(const struct row *row);
