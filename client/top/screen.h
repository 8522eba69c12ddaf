/* The full-screen view of `top`: what it draws, and what the keys do. */
#pragma once

#include <stdio.h>

#include "top/listing.h"

/* All zeroes but for `listing` and `colour`. */
struct screen {
    struct listing listing;
    bool colour;
    struct activity *activity; /* owned; NULL while there is none */
    char message[2200];        /* why not */
    struct listed listed;
    size_t cursor, first; /* indexes of rows */
    size_t page;          /* the rows that fit */
    bool following;       /* the cursor has been moved, and so stays with its row */
    char *entered_tag;    /* of the row to go back to; or NULL */
    bool typing;
};

/* Takes `activity`. With NULL, it shows the message in place of figures that are out of date. */
void screen_update(struct screen *screen, struct activity *activity, const char *message);

/* Returns false for the key that quits. */
bool screen_press(struct screen *screen, int key);

void screen_draw(struct screen *screen, FILE *out, int lines, int columns);
void screen_clear(struct screen *screen);
