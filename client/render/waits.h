/* What a slow window waited for, in words. The texts live in the report's region, unescaped. */
#pragma once

#include <stdio.h>

#include "report/types.h"

/* "40ms blocked on I/O, on TCP 127.0.0.1:5432 (descriptor 7, 2 times)". */
const char *waits_text(const struct report *report, const struct slow_wait *wait);

/* What to add to the line on the window's cause, if one thing accounts for most of that; or "". */
const char *waits_explain(const struct report *report, const struct slow_one *window);

/* A line on each notable wait, on the thread behind its wait for forks, and on throttling. */
void waits_print(FILE *out, const struct report *report, const struct slow_one *window);
