/* Counts of HTTP responses. Each is named by a status, such as "404", or by a class, such as "4xx".
 */
#pragma once

#include "report/types.h"

#define RESPONSES_CLASSES 10 /* a class is the first digit, so there is no class 0 */
#define RESPONSES_NAMES_MAX 909
#define RESPONSES_CLIENT_ERROR 4
#define RESPONSES_SERVER_ERROR 5

/* 0 if it names neither a status nor a class. */
int responses_class(const char *name);
const char *responses_class_name(int digit);

/* Of the class with that first digit, or with 0 of all. */
int64_t responses_count(const struct named_numbers *statuses, int digit);

/* Keeps `sum` in order, and copies the names. `by_class` folds each status into its class. */
void responses_add(struct region *region, struct named_numbers *sum,
                   const struct named_numbers *part, bool by_class);

/* Over all the rows: by status, or by class if that makes more than `most` entries. */
struct named_numbers responses_sum(struct region *region, const struct rows *rows, size_t most,
                                   bool *by_class);

/* Whether some of the row's requests lack the metric, since they shared their thread. */
static inline bool responses_lack(const struct row *row, const char *metric)
{
    return number_get(row->shared) > 0 &&
           !(row_get(row, metric, STAT_COUNT) >= number_get(row->count));
}
