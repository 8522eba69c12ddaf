/* The text of `top`, a line at a time. The caller frees each line, which is escaped. */
#pragma once

#include "top/listing.h"

#define LINES_COLUMNS 16

struct layout {
    const json_t *interval;
    enum listing_sort sort;
    int widths[LINES_COLUMNS]; /* 0 for a column that is left out */
};

/* Chooses the columns that fit `width`. Borrows the interval. */
void lines_lay_out(struct layout *layout, const struct listing *listing, const json_t *interval,
                   const json_t *rows, int width);

char *lines_heading(const struct layout *layout);
char *lines_row(const struct layout *layout, const json_t *row);

/* The time and what the listing holds. */
char *lines_title(const struct listing *listing, const json_t *interval, size_t omitted);

/* One process as a whole. */
char *lines_process(const json_t *process);

/* Whether something qualifies the figures of that row's process. */
bool lines_qualified(const struct layout *layout, const json_t *row);
