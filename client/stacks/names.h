/* What has been learned of an image's names. names.c defines space_name. */
#pragma once

#include <stdbool.h>

#define NAMES_CACHED_MAX (1 << 18)

struct image_names {
    struct cached_name *cache;
    struct source *source;
    struct ipe *ipe;
    bool met_unknown_native, met_unknown_haskell;
};

void names_release(struct image_names *names);
