/* `windows` and `slow` with --since or --until. */
#pragma once

#include "query/measure.h"

/* Takes options whose range is checked. Returns the exit status. */
int history_print(const struct options *options, bool slow, measure_printer *print);
