/* A report as one web page that loads nothing else. Only its sorting needs a script. */
#pragma once

#include <stdio.h>

#include "report/view.h"

/* Rows that get charts and a table of all their metrics. */
#define PAGE_MAX_CARDS 100

/* Applies the view to a report, in place, and prints it. `threads_only` leaves out the windows. */
void page_print(FILE *out, json_t *report, const struct view *view, bool threads_only);
