/* Reads the configuration's files, and lays perfd's own options over them. */
#pragma once

#include "rules/config.h"

#define CONFIG_DEFAULT_PATH "/etc/perfd/perfd.conf"

struct config_source {
    const char *path;   /* null for the default, which need not exist */
    const char *events; /* replaces the configuration's, unless null */
    bool all;           /* adds a last rule that matches every process */
    bool ignore_rules;
};

/*
 * Reads the file, and then the files *.conf of the directory conf.d beside it, into `config`, which
 * is untouched on failure. The failure names file, line and cause, or has the code -ENOEXEC if
 * `source->events` is at fault.
 */
int config_load(struct config *config, const struct config_source *source, struct failure *failure);
