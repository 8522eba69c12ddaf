/* What a Haskell event's text means. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PREFIXES_MAX 8
#define PREFIX_MAX 32 /* bytes, with the NUL */

struct prefixes {
    size_t count;
    char text[PREFIXES_MAX][PREFIX_MAX];
};

/* What opens and closes a window, beside the built-in spellings. */
struct spellings {
    struct prefixes start_prefixes;
    struct prefixes end_prefixes;
};

enum marker_role {
    MARKER_START,
    MARKER_END,
    MARKER_POINT,
};

struct marker {
    enum marker_role role;
    const char *tag; /* points into the text, and has no NUL */
    size_t tag_bytes;
    bool numbered;
    uint64_t instance;
    bool of_request; /* a tab ends the text: the window stands for a whole HTTP request */
    bool sent_twice; /* this spelling comes as both an event and a marker */
};

/* Every text means something: what opens or closes no window is a point. */
void grammar_parse(const struct spellings *spellings, const char *text, size_t bytes,
                   struct marker *marker);
