/* perfd.conf, as perfd.conf(5) describes it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "support/failure.h"

#define CONFIG_DEFAULT_PATH "/etc/perfd/perfd.conf"
#define CONFIG_PREFIXES_MAX 8
#define CONFIG_PREFIX_MAX 32 /* bytes, with the NUL */
#define CONFIG_EVENTS_MAX 1024

struct prefixes {
    size_t count;
    char text[CONFIG_PREFIXES_MAX][CONFIG_PREFIX_MAX];
};

struct config {
    char events[CONFIG_EVENTS_MAX]; /* empty for the built-in default */
    unsigned events_line;           /* for whoever finds a bad name in `events` */
    /* Spellings that open and close a window, beside the built-in ones. */
    struct prefixes start_prefixes;
    struct prefixes end_prefixes;
};

/*
 * Reads `path` into `config`, which is untouched on failure. A missing file gives the defaults
 * unless `required`. The failure names file, line and cause.
 */
int config_load(struct config *config, const char *path, bool required, struct failure *failure);
