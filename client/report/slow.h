/* From perfd's lists of slow windows to the report of `slow`, which docs/slow.md describes. */
#pragma once

#include "report/view.h"

#define SLOW_SHOWN 3 /* windows of a tag, unless -n says otherwise */

/* In place. The rows of `windows` become the medians, and go. */
void slow_view(const struct view *view, struct report *report);
