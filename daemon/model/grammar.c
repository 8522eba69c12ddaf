#include "model/grammar.h"

#include <string.h>

#include "lib/memory.h"

struct spelling {
    const char *prefix;
    size_t bytes;
    enum marker_role role;
    bool sent_twice;
};

#define PREFIX(text) text, sizeof(text) - 1

static const struct spelling built_in[] = {
    {PREFIX("START:"), MARKER_START, false},     {PREFIX("END:"), MARKER_END, false},
    {PREFIX("START "), MARKER_START, false},     {PREFIX("STOP "), MARKER_END, false},
    {PREFIX("END "), MARKER_END, false},         {PREFIX("GHC:started:"), MARKER_START, true},
    {PREFIX("GHC:finished:"), MARKER_END, true},
};

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && is_blank(*at))
        at++;
    return at;
}

static inline bool starts_with(const struct spelling *spelling, const char *text, size_t bytes)
{
    return bytes > spelling->bytes && memcmp(text, spelling->prefix, spelling->bytes) == 0;
}

/* For a text that starts so. After a prefix that ends in a blank, a number and a blank name an
 * instance. */
static bool try_spelling(const struct spelling *spelling, const char *text, size_t bytes,
                         struct marker *marker)
{
    const char *at, *end = text + bytes;

    at = skip_blanks(text + spelling->bytes, end);
    while (end > at && is_blank(end[-1]))
        end--;
    if (at == end)
        return false;

    *marker = (struct marker){.role = spelling->role,
                              .of_request = text[bytes - 1] == '\t',
                              .sent_twice = spelling->sent_twice};
    if (is_blank(spelling->prefix[spelling->bytes - 1])) {
        const char *digit = at;
        uint64_t instance = 0;

        while (digit < end && *digit >= '0' && *digit <= '9')
            instance = instance * 10 + (uint64_t)(*digit++ - '0');
        if (digit > at && digit < end && is_blank(*digit)) {
            marker->numbered = true;
            marker->instance = instance;
            at = skip_blanks(digit, end);
        }
    }
    marker->tag = at;
    marker->tag_bytes = end - at;
    return true;
}

/* Keeps the longest of `best` and the prefixes that the text starts with. */
static void find_longest(const struct prefixes *prefixes, enum marker_role role, const char *text,
                         size_t bytes, struct spelling *best)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        size_t length = strlen(prefixes->text[i]);

        if (length > best->bytes && length < bytes && memcmp(text, prefixes->text[i], length) == 0)
            *best = (struct spelling){prefixes->text[i], length, role, false};
    }
}

void grammar_parse(const struct spellings *spellings, const char *text, size_t bytes,
                   struct marker *marker)
{
    struct spelling configured = {0};

    /* Unrolled, each comparison is one with a constant. */
#pragma GCC unroll 8
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++) {
        if (starts_with(&built_in[i], text, bytes) &&
            try_spelling(&built_in[i], text, bytes, marker))
            return;
    }
    find_longest(&spellings->start_prefixes, MARKER_START, text, bytes, &configured);
    find_longest(&spellings->end_prefixes, MARKER_END, text, bytes, &configured);
    if (!configured.bytes || !try_spelling(&configured, text, bytes, marker))
        *marker = (struct marker){.role = MARKER_POINT, .tag = text, .tag_bytes = bytes};
}
