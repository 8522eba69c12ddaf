/* perfd's command line. */
#pragma once

#include "session/settings.h"

#define EXIT_USAGE 2

struct options {
    const char *socket;
    const char *state_directory; /* as given, or null */
    struct settings_source settings;
    bool check_config;
    bool private;
};

/* Returns an exit status if there is nothing more to do, else -1. */
int options_read(int argc, char **argv, struct options *options);

/* Where the history is kept, or null. Call it once `socket` is the one that perfd listens on. */
const char *options_state_directory(const struct options *options);
