/* Two sides compared, as the JSON that docs/compare.md describes. */
#pragma once

#include "compare/change.h"
#include "compare/side.h"

/* The chance of any false alarm in a whole comparison is below 5%. These are the parts of it that
 * the gated metrics and the others take; the rest allows for the approximations. */
#define COMPARE_CONFIDENCE 0.95
#define COMPARE_GATED_ALPHA 0.035
#define COMPARE_OTHER_ALPHA 0.01

struct gate {
    const char *metrics; /* as typed; NULL compares all, and gates the steady ones */
    enum change_stat stat;
    double threshold; /* a share */
    bool allow_missing;
};

json_t *compare_sides(const struct side *old, const struct side *new, const struct gate *gate);

/* Appends a sentence to the result's `warnings` or `failures`. */
void compare_say(json_t *result, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* conditions.c: adds to a result that has its `changes` the warnings about how the sides were
 * measured. */
void compare_conditions(json_t *result, const struct side *old, const struct side *new);

/* Whether the times of all files are corrected, or those of none. Says which is not. */
bool compare_times_agree(const struct side *old, const struct side *new);
