/* What a saved report can still show, given the options with which it was saved. */
#pragma once

#include "report/view.h"

/* What its rows stand for. */
enum rows_by saved_rows_by(const json_t *report);

/* Whether it is best shown as totals per thread: it is of `threads`, or of a `run` of Haskell
 * programs that closed no window. */
bool saved_shows_threads(const json_t *report);

/* Adapts a view to a report of windows. `by_given` is whether --by was asked for. Returns NULL, or
 * why the report does not allow the view, which the caller frees. */
char *saved_fit_view(struct view *view, bool by_given, json_t *report);
