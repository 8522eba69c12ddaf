/* Aligned tables that fit TEXT_COLUMNS. Long names are cut in the middle, and columns that still
 * do not fit go into further blocks, each of which repeats the key columns. */
#pragma once

#include <stdio.h>

enum table_kind {
    TABLE_KEY,    /* names the row; these come first */
    TABLE_TEXT,   /* aligned left */
    TABLE_NUMBER, /* aligned right, and never cut */
};

struct table;

struct table *table_new(void);

/* Starts a column. Neighbours with the same `group`, which may be NULL, share that heading. */
void table_column(struct table *table, enum table_kind kind, const char *group, const char *title);

/* These add a cell, escaped, to the last column. */
void table_text(struct table *table, const char *text);
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds a cell to an earlier column: 0 is the last, 1 the one before it. Filling several columns a
 * row at a time is faster for a large report, whose rows do not stay in the cache. */
void table_text_back(struct table *table, size_t back, const char *text);

/* Prints and frees. */
void table_finish(struct table *table, FILE *out);
