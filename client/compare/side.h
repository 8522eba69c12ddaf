/* One side of a comparison: the saved reports of one or more runs, reduced to a row per tag. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define SIDE_MAX_FILES 256

struct side {
    json_t *files;       /* of each: its `file` name, and what qualifies its figures */
    json_t *tags;        /* by tag and then by metric, an array of each run's statistics */
    json_t *counts;      /* windows, by tag */
    json_t *units;       /* by metric */
    json_t *unavailable; /* reasons, by metric */
    const char *glob;    /* of the tags to keep, or NULL */
    bool corrected;      /* whether to take the corrected times */
    bool means_only;     /* whether to drop the histograms, which are most of a report */
};

void side_init(struct side *side, const char *glob, bool corrected);
void side_free(struct side *side);

/* These say what is wrong and return -EINVAL. A path is a file, "-", or a directory whose *.json
 * files are read. side_add changes the report. */
int side_read(struct side *side, const char *path);
int side_add(struct side *side, const char *name, json_t *report);
