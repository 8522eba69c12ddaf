/* Rows of a windows report, and how several become one. */
#pragma once

#include <jansson.h>

enum rows_by {
    ROWS_BY_THREAD,
    ROWS_BY_LABEL,
    ROWS_BY_TAG
};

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

/* Folds by label the tags of a report that have too many threads, and notes it. */
void rows_fold(json_t *report);
