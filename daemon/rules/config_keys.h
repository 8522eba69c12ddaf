/* The configuration's sections and keys. config_file.c reads the files, and calls on these. */
#pragma once

#include <stdio.h>

#include "rules/config.h"

struct parser {
    const char *path;
    FILE *file;
    unsigned line;
    const struct section *section;
    unsigned section_line;
    unsigned keys_seen;    /* in this section, as bits by their place in its list */
    const struct key *key; /* that is being set */
    struct config *config;
    struct failure *failure;
};

struct key {
    const char *name;
    int (*set)(struct parser *parser, const char *value);
    bool repeats;
    enum attach_id option; /* if it stands for one */
};

struct section {
    const char *name;
    const struct key *keys; /* ends with a null name */
    /* Only for sections whose heading gives each its own name. */
    int (*begin)(struct parser *parser, const char *name);
    int (*end)(struct parser *parser);
};

extern const struct section config_sections[]; /* ends with a null name */

/* Adds a rule that has the default options, and so far matches every process. */
void config_rule_add(struct config *config, const char *name);

/* Fails with the file, the line and this cause. */
int config_refuse(struct parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
