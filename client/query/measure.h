/* Getting the report of the chosen processes, attached or not. */
#pragma once

#include "cli/command.h"

typedef void measure_printer(FILE *out, struct report *report, const struct view *view,
                             enum render_format format);

/* `method` is Windows, Threads or Slow. Returns the exit status. */
int measure_and_print(const struct options *options, const char *method, measure_printer *print);
