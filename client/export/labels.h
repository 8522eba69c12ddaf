/* Untrusted text as the value of a Prometheus label. */
#pragma once

#include <jansson.h>

/* What goes between the quotes. Controls but the newline are spelt out, so that it is safe on a
 * terminal too. The caller frees. */
char *labels_escape(const char *text);

/* As labels_escape, but a value that is a key of `taken` gains " (2)", " (3)" and so on, since
 * Prometheus refuses a series that comes twice. The result becomes a key of `taken`. */
char *labels_unique(json_t *taken, const char *text);
