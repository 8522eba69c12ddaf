/* Rows of a windows report, and how several become one. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum rows_by {
    ROWS_BY_THREAD,
    ROWS_BY_LABEL,
    ROWS_BY_TAG
};

/* As --by and the method Windows spell them. */
extern const char *const rows_by_names[ROWS_BY_TAG + 1];

/* A table folds a tag's threads by label when there are more than this. */
#define ROWS_FOLD_THREADS 20

/* A row's statistics of one metric, or NULL. Borrowed. */
static inline json_t *rows_stats(const json_t *row, const char *metric)
{
    return json_object_get(json_object_get(row, "metrics"), metric);
}

/* A new array with one row per tag, or per tag and label, in order of first appearance. */
json_t *rows_group(const json_t *rows, enum rows_by by);

/* A new object that holds each tag's array of rows, in order of first appearance. */
json_t *rows_of_tags(const json_t *rows);

bool rows_any_has(const json_t *rows, const char *key);

/* Whether some tag has too many threads for a table. */
bool rows_crowded(const json_t *rows);

/* Folds by label the tags of a report that have too many threads, and notes it. If `by_label` is
 * not NULL, it has the rows by label, and a tag that it lacks is not folded. */
void rows_fold(json_t *report, const json_t *by_label);
