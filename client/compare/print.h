/* The result of `diff`. */
#pragma once

#include <stdio.h>

#include "compare/result.h"

extern const char *const comparison_verdict_names[VERDICT_UNKNOWN + 1];

/* The tables and the verdict. */
void comparison_print(FILE *out, const struct comparison *result);

/* The warnings and failures, on stderr. */
void comparison_say(const struct comparison *result);

/* json.c */
void comparison_print_json(FILE *out, const struct comparison *result);
