#pragma once

#include <jansson.h>
#include <stdio.h>

/* One line of ASCII. */
void render_json(FILE *out, const json_t *value);
