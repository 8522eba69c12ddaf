/* The formats behind formats.h. `limit` is a number of kinds. */
#pragma once

#include <stdio.h>

#include "report/census.h"

#define CENSUS_KINDS_SHOWN 20

void census_print_text(FILE *out, const struct census *census, size_t limit);
void census_print_page(FILE *out, const struct census *census, size_t limit);
void census_print_hp(FILE *out, const struct census *census, size_t limit);

/* The text under its heading. Without `timed`, the series is that of a comparison. */
void census_print_tables(FILE *out, const struct census *census, size_t limit, bool timed);
