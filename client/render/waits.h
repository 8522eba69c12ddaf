/* What a slow window waited for, in words. The texts live in the report's region, unescaped. */
#pragma once

#include <stdio.h>

#include "report/types.h"

/* "40ms blocked on I/O, on TCP 127.0.0.1:5432 (descriptor 7, 2 times)". */
const char *waits_text(const struct report *report, const struct slow_wait *wait);

/* "blocked on an MVar", of a part of the wall time. */
const char *waits_cause_text(struct region *region, const char *metric);

/* What to add to the line on a part of the window, if one thing accounts for most of that; or "".
 */
const char *waits_explain(const struct report *report, const struct slow_one *window,
                          const char *part);

/* A line on each notable wait, on the thread behind its wait for forks, and on throttling. */
void waits_print(FILE *out, const struct report *report, const struct slow_one *window);
