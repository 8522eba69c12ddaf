#pragma once

#include <jansson.h>
#include <stdio.h>

/* One line of ASCII. */
void render_json(FILE *out, const json_t *value);

/* Prints a piece of a writer's text in ASCII. It serves as the `drain`; `out` is a FILE. */
void render_json_piece(void *out, const char *text, size_t bytes);
