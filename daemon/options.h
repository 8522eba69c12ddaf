/* perfd's command line. */
#pragma once

#include "session/settings.h"

#define EXIT_USAGE 2

struct options {
    const char *socket;
    struct settings_source settings;
    bool check_config;
    bool private;
};

/* Returns an exit status if there is nothing more to do, else -1. */
int options_read(int argc, char **argv, struct options *options);
