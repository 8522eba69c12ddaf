/* What a saved report can still show, given the options with which it was saved. */
#pragma once

#include "report/view.h"

/* Adapts a view to a report of windows. `by_given` is whether --by was asked for. Returns NULL, or
 * why the report does not allow the view. */
const char *saved_fit_view(struct view *view, bool by_given, struct report *report);
