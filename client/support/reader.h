/* JSON text to Jansson's values. Jansson's own parser goes a byte at a time through callbacks, and
 * took most of the time of a large report. It still decodes every string that is not plain. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define READER_MAX_DEPTH 32

enum unwanted_fate {
    UNWANTED_DROPPED,  /* checked only for where it ends */
    UNWANTED_AS_TEXT,  /* likewise, and kept as a string of its JSON */
    UNWANTED_AS_PAIRS, /* held as support/pairs.h says, or else parsed after all */
};

/* A member not to parse, at any depth. */
struct unwanted {
    const char *name;
    const char *except_in; /* the name of the objects in which it is parsed; or NULL */
    enum unwanted_fate fate;
};

/* Holds every `histogram` as pairs, which loses nothing. */
extern const struct unwanted reader_histograms[];

/* Returns NULL unless `text` is one JSON value. `unwanted` is NULL or ends with a NULL name. */
json_t *reader_parse(const char *text, const struct unwanted *unwanted);
