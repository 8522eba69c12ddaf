/* Metric names as people type and read them, and the ratios between counters. */
#pragma once

#include "lib/metric.h"
#include "report/types.h"

#define METRICS_NAME_BYTES 128

/* Whether `typed` names the metric or is perf's alias for it. Case, _ for - and the ending _ns or
 * _bytes do not matter. */
bool metrics_match(const char *typed, const char *name);

/* The item that `typed` names in a list by metric, or NULL. */
#define metrics_find(in, typed)                                                                    \
    ((typeof(*(in)->items))metrics_find_untyped((const struct list *)(in), typed))
void *metrics_find_untyped(const struct list *list, const char *typed);

/* The built-in metric that `typed` names, or NULL. */
const struct metric_info *metrics_find_builtin(const char *typed);

/* A metric's heading. It may be `name` itself. */
const char *metrics_title(const char *name);

/* The headings of a list by metric, with commas between them. */
const char *metrics_titles(struct region *region, const struct named_texts *metrics);

/* Declares `part`, which is each row of the metric table that is a part of `whole`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define metrics_each_part(part, whole)                                                             \
    for (const struct metric_info *part = NULL; (part = metrics_next_part(whole, part));)
/* NOLINTEND(bugprone-macro-parentheses) */
const struct metric_info *metrics_next_part(enum metric whole, const struct metric_info *previous);

/* Sets a row's `ratios` from its counters. */
void metrics_add_ratios(struct region *region, struct row *row);
