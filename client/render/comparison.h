/* The result of `diff` for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* The tables and the verdict. */
void comparison_print(FILE *out, const json_t *result);

/* The warnings and failures, on stderr. */
void comparison_say(const json_t *result);
