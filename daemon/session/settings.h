/* The configuration together with perfd's own options, checked as a whole. */
#pragma once

#include "kernel/events.h"
#include "support/config.h"

struct settings_source {
    const char *config_path; /* null for the default, which need not exist */
    const char *events;      /* replaces the configuration's, unless null */
    bool all;                /* adds a last rule that matches every process */
    bool ignore_rules;
};

struct settings {
    struct config config;
    struct event_list events;
};

/* Leaves `settings` as they are on failure. The code is -ENOEXEC if `source->events` is at fault.
 */
int settings_load(const struct settings_source *source, struct settings *settings,
                  struct failure *failure);
