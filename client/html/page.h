/* A report as one web page that loads nothing else. Only its sorting needs a script. */
#pragma once

#include <stdio.h>

#include "report/view.h"

/* Applies the view to a report, in place, and prints it. `threads_only` leaves out the windows. */
void page_print(FILE *out, struct report *report, const struct view *view, bool threads_only);
