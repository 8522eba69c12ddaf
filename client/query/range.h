/* The options --since, --until and --build. */
#pragma once

#include "cli/options.h"

#define OPTIONS_RANGE (OPTION(SINCE) | OPTION(UNTIL) | OPTION(BUILD))

/* Says what is wrong with them, if anything, and returns false. */
bool range_check(const struct options *options);

/* Gives a request `since_unix_ns`, `until_unix_ns` and `build_id`, if checked options have them. */
void range_add(const struct options *options, json_t *request);
