/* Whole reports, held as the JSON that docs/reports.md describes. Nothing in report/ does I/O
 * but to say what is wrong with an option. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Adds a sentence to `notes`, unless it is there. */
void report_note(json_t *report, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether a windows report has no sign of any marker, not even a lost one. */
bool report_is_silent(const json_t *report);

/* Gives a windows report the `threads`, `total` and `gc` of the same process's threads report,
 * and its notes and reasons. */
void report_add_threads(json_t *report, const json_t *threads);

/* One report from an array of reports by thread, which it changes: their rows gain `pid`. `head`
 * is the report or the Process that gives the result its identity and any unknown fields. */
json_t *report_merge(json_t *head, const json_t *reports);

/* As report_merge, for reports that are all of windows or all of threads, and with only the fields
 * of that kind. The head is the first process that still runs, or else the last. */
json_t *report_merge_matches(const json_t *reports);
