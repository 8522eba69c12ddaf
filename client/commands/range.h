/* The options --since and --until. */
#pragma once

#include "cli/options.h"

#define OPTIONS_RANGE (OPTION(SINCE) | OPTION(UNTIL))

/* Says what is wrong with them, if anything, and returns false. */
bool range_check(const struct options *options);

/* Gives a request `since_unix_ns` and `until_unix_ns`, as far as checked options have them. */
void range_add(const struct options *options, json_t *request);
