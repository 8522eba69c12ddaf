/* The text of `top`, a line at a time. The caller frees each line, which is escaped. */
#pragma once

#include "top/listing.h"

#define LINES_COLUMNS 19

struct layout {
    const struct activity *activity;
    bool one_process;
    enum listing_sort sort;
    int widths[LINES_COLUMNS]; /* 0 for a column that is left out */
};

/* Chooses the columns that fit `width`. Borrows the activity. */
void lines_lay_out(struct layout *layout, const struct listing *listing,
                   const struct activity *activity, const struct activity_rows *rows, int width);

/* With no row, the heading. */
char *lines_row(const struct layout *layout, const struct activity_row *row);

/* The time and what the listing holds. */
char *lines_title(const struct listing *listing, const struct activity *activity, size_t omitted);

/* One process as a whole. */
char *lines_process(const struct activity_process *process);

/* Its threads, heap and pauses, or NULL if none of them is known. */
char *lines_health(const struct activity_process *process);

/* Whether something qualifies the figures of that row's process. */
bool lines_qualified(const struct layout *layout, const struct activity_row *row);
