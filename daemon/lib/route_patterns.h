/* The patterns of --route, such as /users/:name. A method may lead, and a last * takes the rest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "lib/failure.h"

#define ROUTE_PATTERNS_MAX 64
#define ROUTE_PATTERNS_BYTES_MAX 4096 /* of all, each with its NUL */
#define ROUTE_SEGMENTS_MAX 12
#define ROUTE_PATH_MAX 160 /* bytes of a pattern, and of the path in any tag */

/* All zeroes is an empty one. */
struct route_patterns {
    size_t count;
    size_t bytes;
    char texts[ROUTE_PATTERNS_BYTES_MAX];
};

#define route_patterns_each(text, patterns)                                                        \
    for (const char *(text) = (patterns)->texts; (text) < (patterns)->texts + (patterns)->bytes;   \
         (text) += strlen(text) + 1)

/* NULL for a good pattern. Otherwise what it should have been, in words that follow "expected". */
const char *route_pattern_flaw(const char *text);

/* Ignores an empty text, and one that is there already. Fails with -EINVAL or -E2BIG. */
int route_patterns_add(struct route_patterns *patterns, const char *text, struct failure *failure);

/* Adds all of `more`, or fails with -E2BIG and adds none. */
int route_patterns_merge(struct route_patterns *patterns, const struct route_patterns *more,
                         struct failure *failure);

/* Whether both have the same patterns, in whatever order. */
bool route_patterns_same(const struct route_patterns *one, const struct route_patterns *other);
