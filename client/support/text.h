/* Untrusted text made safe for a terminal, measured and laid out in columns. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "support/region.h"

#define TEXT_COLUMNS 100

/* Selects UTF-8 for widths and globs. Where that fails, all but ASCII is escaped. */
void text_setup(void);

/* Spells out controls, bidi marks and invalid bytes as \n, \x1b or \u202e. The caller frees
 * what is not in a region. */
char *text_escape(const char *text);
char *text_escape_in(struct region *region, const char *text);

/* The terminal columns that escaped text takes. */
int text_width(const char *escaped);

/* Escaped text cut to at most `width` columns, with "..." for its middle. The caller frees. */
char *text_fit(const char *escaped, int width);

/* Escapes and prints a paragraph after `lead`, wrapped to TEXT_COLUMNS and indented to match. */
void text_paragraph(FILE *out, const char *lead, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* While this is off, a paragraph is one line, for a medium that wraps by itself. */
void text_set_wrapping(bool on);

/* Escapes and prints "perfctl: ..." as one line on stderr. */
void text_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *text_plural(long long count)
{
    return count == 1 ? "" : "s";
}
