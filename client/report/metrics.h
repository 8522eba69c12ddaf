/* Metric names as people type and read them, and the ratios between counters. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define METRICS_NAME_BYTES 128

/* A metric that is no counter. */
struct metric {
    const char *name;
    const char *title;
    const char *absent; /* why a report may lack it without giving a reason; or NULL */
};

/* Ends with a NULL name. */
extern const struct metric metrics_builtin[];

/* Whether `typed` names the metric or is perf's alias for it. Case, _ for - and the ending _ns or
 * _bytes do not matter. */
bool metrics_match(const char *typed, const char *name);

/* The key of `by_name`, an object, that `typed` names; or NULL. */
const char *metrics_find(json_t *by_name, const char *typed);

/* The built-in metric that `typed` names, or NULL. */
const struct metric *metrics_find_builtin(const char *typed);

/* A metric's heading. It may be `name` itself. */
const char *metrics_title(const char *name);

/* Whether a report with these `units` can have any ratio. */
bool metrics_allow_ratios(json_t *units);

/* Sets a row's `ratios` from its counters, if it has the inputs of any. */
void metrics_add_ratios(json_t *row);
