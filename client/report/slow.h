/* From perfd's lists of slow windows to the report of `slow`, which docs/slow.md describes. */
#pragma once

#include "report/view.h"

#define SLOW_SHOWN 3 /* windows of a tag, unless -n says otherwise */

/* The `range` and `slow` of a merged report, from those of the reports in it. */
void slow_merge(json_t *merged, const json_t *reports);

/* In place. The rows of `windows` become the medians, and go. */
void slow_view(const struct view *view, json_t *report);
