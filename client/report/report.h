/* Whole reports. Nothing in report/ does I/O but to say what is wrong with an option. */
#pragma once

#include "report/notes.h"

/* Adds a sentence to `notes`, unless it is there. */
#define report_note(report, ...) notes_add((report)->region, &(report)->notes, __VA_ARGS__)

/* Whether a windows report has no sign of any marker, not even a lost one. */
bool report_is_silent(const struct report *report);

bool report_has_runtime(const struct report *report, const char *runtime);

/* Whether it is best shown as totals per thread: it is of `threads`, or of a `run` of Haskell
 * programs that closed no window. */
bool report_shows_threads(const struct report *report);

/* Whether each entry of `threads` stands for all threads of one label. */
bool report_threads_by_label(const struct report *report);

/* The text under that name, or NULL. */
const char *report_text(const struct named_texts *texts, const char *name);

/* The number under that name, or NAN. */
double report_number(const struct named_numbers *numbers, const char *name);
