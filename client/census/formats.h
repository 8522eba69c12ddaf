/* The ways to show a census. */
#pragma once

#include <stdio.h>

#include "report/census.h"

enum census_format {
    CENSUS_TEXT,
    CENSUS_JSON,
    CENSUS_HP,
    CENSUS_PAGE
};

/* By the extension of `path`, which may be NULL, and else `otherwise`. */
enum census_format census_format_of(const char *path, enum census_format otherwise);

/* `limit` is a number of kinds, or 0 for the format's own. JSON leaves the rest out of `census`. */
void census_print(FILE *out, struct census *census, enum census_format format, size_t limit);
