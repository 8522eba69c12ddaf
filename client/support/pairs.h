/* A histogram's list of [value, count] pairs. As Jansson's arrays these are most of a report's time
 * and memory, so the reader can hold such a list as its text, once it has checked every byte.
 * Only this file and the printer understand that form, and Jansson refuses to print it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Holds as text the list at `*text`, and moves past it. Returns NULL unless it is a list as perfd
 * writes one: pairs of whole numbers, at least one, with no sign and no blank. */
json_t *pairs_take(const char **text);

/* The JSON of a list that is held as text; NULL for any other value. */
const char *pairs_text(const json_t *list);

struct pairs {
    double value;
    json_int_t count;
    const char *rest;
    const json_t *array;
    size_t index;
};

/* Just before the first pair of a list in either form. What is no list has no pairs. */
struct pairs pairs_start(const json_t *list);

/* Sets `value` and `count` to those of the next pair. Leaves them, and is false, at the end. */
bool pairs_next(struct pairs *pairs);
