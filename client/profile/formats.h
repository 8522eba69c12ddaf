/* A profile as a table or as a file for a viewer. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* The table's rows unless `rows` says otherwise. JSON has all. */
#define FORMATS_DEFAULT_ROWS 25

enum profile_format {
    PROFILE_TOP,
    PROFILE_JSON, /* the same table */
    PROFILE_FOLDED,
    PROFILE_SVG,
    PROFILE_SPEEDSCOPE,
    PROFILE_PPROF,
};

/* By the name that --format takes, or by a file's extension. They return it, or -EINVAL. */
int formats_by_name(const char *name);
int formats_by_extension(const char *path);

/* `rows` limits the table; 0 is its default. Returns 0 or a negative errno. */
int formats_write(FILE *out, enum profile_format format, const struct profile *profile,
                  const struct profile_info *info, size_t rows);
