/* The configuration's sections and keys. config.c reads the files, and calls on these. */
#pragma once

#include <stdio.h>

#include "support/config.h"

struct parser {
    const char *path;
    FILE *file;
    unsigned line;
    const struct section *section;
    unsigned section_line;
    unsigned keys_seen; /* in this section, as bits by their place in its list */
    struct config *config;
    struct failure *failure;
};

struct key {
    const char *name;
    int (*set)(struct parser *parser, const char *value);
    bool repeats;
};

struct section {
    const char *name;
    const struct key *keys; /* ends with a null name */
    /* Only for sections whose heading gives each its own name. */
    int (*begin)(struct parser *parser, const char *name);
    int (*end)(struct parser *parser);
};

extern const struct section config_daemon_section, config_markers_section, config_rule_section;

/* Fails with the file, the line and this cause. */
int config_refuse(struct parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

int config_set_events(struct parser *parser, const char *value, char events[CONFIG_EVENTS_MAX],
                      char place[CONFIG_PLACE_MAX]);
