/* One report from the reports of several processes. */
#pragma once

#include "report/types.h"

/* Gives a windows report the `threads`, `total` and `gc` of the same process's threads report,
 * and its notes and reasons. */
void merge_add_threads(struct report *report, const struct report *threads);

/* The reports are by thread, and their rows gain `pid`. `head` is the report or the Process that
 * gives the result its identity and its region. */
struct report *merge_reports(const struct report *head, const struct reports *reports);

/* The same for one or more reports of a kind, and with only the fields of that kind. The head is
 * the first process that still runs, or else the last. */
struct report *merge_matches(const struct reports *reports);
