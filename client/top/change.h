/* What a process did between two replies of Totals, in the fields of `top --json`. */
#pragma once

#include <jansson.h>

/*
 * Adds the figures to `process`, which has its pid and comm, and appends a row to `rows` for each
 * tag of which a window closed. `before` is NULL if the figures began within the interval.
 */
void change_describe(const json_t *before, const json_t *after, json_t *process, json_t *rows);
