/* JSON text to Jansson's values. Jansson's own parser goes a byte at a time through callbacks, and
 * took most of the time of a large report. It still decodes every string that is not plain. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define READER_MAX_DEPTH 32

/* A member not to parse, at any depth. It is checked only for where it ends. */
struct unwanted {
    const char *name;
    const char *except_in; /* the name of the objects in which it is parsed; or NULL */
    bool as_text;          /* kept as a string of its JSON, and not left out */
};

/* Returns NULL unless `text` is one JSON value. `unwanted` is NULL or ends with a NULL name. */
json_t *reader_parse(const char *text, const struct unwanted *unwanted);
