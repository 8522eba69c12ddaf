/* The parts that page.c puts a page together from. They take the report with the view applied. */
#pragma once

#include "render/parts.h"

/* page.c. What is between the first two opens <main>. A fact with no value is left out. */
void page_begin(FILE *out, const char *title);
void page_end(FILE *out);
void page_fact(FILE *out, const char *name, const char *value);
struct figure page_time(struct number unix_ns);

/* markup.c. All text from a report goes through these, and is safe in an element or an attribute
 * in double quotes. */
void markup_text(FILE *out, const char *text);
void markup_element(FILE *out, const char *element, const char *text);

/* A table is markup_table, its headings, markup_body, its rows and markup_end. */
void markup_table(FILE *out, const char *id);
void markup_heading(FILE *out, const char *group, const char *title, bool numeric);
void markup_body(FILE *out);
void markup_end(FILE *out);

/* A cell that shows `text` and sorts by `value`, or last if that is NAN. */
void markup_number(FILE *out, double value, const char *text);
void markup_amount(FILE *out, struct number amount, const char *unit);
void markup_count(FILE *out, struct number count);

/* charts.c */
bool charts_has_split(const struct row *row);
void charts_split_cell(FILE *out, const struct row *row);
void charts_split_legend(FILE *out, const struct rows *rows);
void charts_split_list(FILE *out, const struct row *row);
void charts_distribution(FILE *out, const struct report *report, const struct row *row,
                         const char *metric);

/* tables.c. Each prints a section, or nothing if it has nothing to say. */
void tables_windows(FILE *out, const struct report *report, const struct view *view);
void tables_cards(FILE *out, const struct report *report, const struct view *view);
void tables_threads(FILE *out, const struct report *report);
void tables_markers(FILE *out, const struct report *report);
