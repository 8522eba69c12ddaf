#include "lib/route_patterns.h"

#include <errno.h>
#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define METHOD_MAX 24

static const char *segment_flaw(const char *segment, size_t bytes)
{
    if (segment[0] == ':' && (bytes == 1 || strspn(segment + 1, NAME_LETTERS) < bytes - 1))
        return "a whole segment of letters, digits, _ and - after each colon, as in /users/:name";
    if (memchr(segment, '*', bytes) && strcmp(segment, "*") != 0)
        return "a pattern with * only as its last segment, as in /static/*";
    if (memchr(segment, ':', bytes) && segment[bytes - 1] == ':')
        return "a name after each colon, as in /users/:name";
    if (strchr("{<", segment[0]) && bytes)
        return "a colon before each variable, as in /users/:name";
    return NULL;
}

const char *route_pattern_flaw(const char *text)
{
    size_t method = strspn(text, CAPITALS "-"), segments = 0;
    const char *path =
        method && method <= METHOD_MAX && text[method] == ' ' ? text + method + 1 : text;

    if (path[0] != '/')
        return "a path that begins with /, or a method and a path, as in 'GET /users/:name'";
    if (strlen(path) > ROUTE_PATH_MAX)
        return "a pattern of at most 160 bytes";
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if (*at <= ' ' || *at >= 0x7f)
            return "a pattern in which spaces and all but ASCII are escaped, as in /caf%C3%A9";
        if (strchr("?#;", *at))
            return "a path alone, as nothing after ?, # or ; is kept";
    }
    for (const char *end; *path; path = end) {
        const char *flaw;

        if (++segments > ROUTE_SEGMENTS_MAX)
            return "a pattern of at most 12 segments";
        end = strchrnul(++path, '/');
        flaw = segment_flaw(path, end - path);
        if (flaw)
            return flaw;
    }
    return NULL;
}

static bool holds(const struct route_patterns *patterns, const char *wanted)
{
    route_patterns_each(text, patterns) {
        if (strcmp(text, wanted) == 0)
            return true;
    }
    return false;
}

int route_patterns_add(struct route_patterns *patterns, const char *text, struct failure *failure)
{
    const char *flaw = route_pattern_flaw(text);
    size_t bytes = strlen(text) + 1;

    if (!text[0] || holds(patterns, text))
        return 0;
    if (flaw)
        return failure_set(failure, -EINVAL, "expected %s, not \"%.200s\"", flaw, text);
    if (patterns->count == ROUTE_PATTERNS_MAX || bytes > sizeof(patterns->texts) - patterns->bytes)
        return failure_set(failure, -E2BIG, "more than %d routes, or %d bytes of them",
                           ROUTE_PATTERNS_MAX, ROUTE_PATTERNS_BYTES_MAX);
    memcpy(patterns->texts + patterns->bytes, text, bytes);
    patterns->bytes += bytes;
    patterns->count++;
    return 0;
}

int route_patterns_merge(struct route_patterns *patterns, const struct route_patterns *more,
                         struct failure *failure)
{
    struct route_patterns both = *patterns;

    route_patterns_each(text, more) {
        if (route_patterns_add(&both, text, failure))
            return failure->code;
    }
    *patterns = both;
    return 0;
}

bool route_patterns_same(const struct route_patterns *one, const struct route_patterns *other)
{
    route_patterns_each(text, one) {
        if (!holds(other, text))
            return false;
    }
    return one->count == other->count;
}
