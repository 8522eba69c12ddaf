/* Jansson's values to JSON text. Jansson's own printer formats every number with printf and keeps a
 * table of the open containers. It still encodes every number and string that is not plain. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Compact ASCII, with reals to 15 digits. Pairs that are held as text print as their list. */
void printer_print(FILE *out, const json_t *value);
