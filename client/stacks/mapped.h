/* The inside of a space, for the files of this directory. */
#pragma once

#include "stacks/image.h"
#include "stacks/perf_map.h"
#include "stacks/texts.h"

#define SPACE_FILES_MAX 4096

struct mapped {
    struct image *image; /* NULL for code in no file */
    uint64_t bias;       /* an address less this is the file's own */
    bool is_readable;    /* the image has a file, and that has this code */
};

struct space {
    struct process process;
    bool haskell;
    char *maps;
    struct ranges ranges; /* to indexes of `mapped` */
    struct mapped *mapped;
    struct image *images; /* newest first, with those that are mapped no more */
    size_t image_count;
    struct code_page *pages;

    struct perf_map perf_map;
    struct texts texts;
    bool met_unknown_jit, met_unmapped;
    char **advice;
};

/* NULL if no executable mapping holds the address. */
const struct mapped *space_find(const struct space *space, uint64_t address);

struct site space_site(struct space *space, uint64_t address);
