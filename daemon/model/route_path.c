#include "model/route_path.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static size_t bytes_before(const char *marks, const char *text, size_t bytes)
{
    size_t length = 0;

    while (length < bytes && !(text[length] && strchr(marks, text[length])))
        length++;
    return length;
}

static bool is_escape(const char *text, size_t bytes)
{
    return bytes >= 3 && text[0] == '%' && isxdigit((unsigned char)text[1]) &&
           isxdigit((unsigned char)text[2]);
}

static size_t decode(const char *text, size_t bytes, char *out)
{
    size_t length = 0;

    for (size_t at = 0; at < bytes; at++) {
        if (is_escape(text + at, bytes - at)) {
            out[length++] = (char)strtol((char[]){text[at + 1], text[at + 2], 0}, NULL, 16);
            at += 2;
        } else {
            out[length++] = text[at];
        }
    }
    return length;
}

/* Where the first segment begins, which is the end for a URL with only a host; or else null. */
static const char *first_segment(const char *target, size_t bytes)
{
    size_t at = bytes_before("/", target, bytes);

    if (at == 0)
        return bytes ? target + 1 : NULL;
    if (bytes - at < 2 || memcmp(target + at - 1, "://", 3) != 0)
        return NULL;
    at += 2 + bytes_before("/", target + at + 2, bytes - at - 2);
    return target + MIN(at + 1, bytes);
}

bool route_path_split(struct route_path *path, const char *target, size_t bytes, bool cut)
{
    size_t kept = bytes_before("?#", target, MIN(bytes, ROUTE_TARGET_MAX));
    const char *at = first_segment(target, kept), *end = target + kept;
    char *out = path->store;

    cut = kept == ROUTE_TARGET_MAX || (cut && kept == bytes);
    path->count = 0;
    path->has_more = false;
    while (at) {
        size_t length = bytes_before("/", at, end - at), decoded = decode(at, length, out);
        bool has_query = bytes_before("?#", out, decoded) < decoded, is_last = at + length == end;

        path->has_more = path->count == ROUTE_SEGMENTS_MAX || (cut && is_last && !has_query);
        if (path->has_more)
            return true;
        path->segments[path->count++] = (struct route_text){out, bytes_before("?#;", out, decoded)};
        if (is_last || has_query)
            return true;
        out += decoded;
        at += length + 1;
    }
    return false;
}

/* Controls, and what is invisible, breaks lines or turns the text around. */
static bool is_unprintable(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || code == 0x61c ||
           (code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2060 && code <= 0x206f) || (code >= 0xd800 && code <= 0xdfff) ||
           code == 0xfeff || (code & 0xfffe) == 0xfffe || (code >= 0xe0000 && code <= 0xe007f) ||
           code > 0x10ffff;
}

/* The length of the first character, or 0 if it is malformed or unprintable. */
static size_t printable_bytes(const unsigned char *text, size_t bytes)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = __builtin_clz(~((uint32_t)text[0] << 24));
    uint32_t code = text[0] & (0x7fU >> length);

    if (length == 1 || length > MIN(bytes, 4))
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code < lowest[length] || is_unprintable(code) ? 0 : MAX(length, 1);
}

/* Stops once it has written more than ROUTE_PATH_MAX bytes. */
static size_t escape(const char *text, size_t bytes, char *out)
{
    size_t written = 0;

    for (size_t at = 0, length; at < bytes && written <= ROUTE_PATH_MAX; at += length ?: 1) {
        length =
            text[at] == '/' ? 0 : printable_bytes((const unsigned char *)text + at, bytes - at);
        memcpy(out + written, text + at, length);
        written += length ?: (size_t)snprintf(out + written, 4, "%%%02X", (unsigned char)text[at]);
    }
    return written;
}

/* What was escaped twice, or holds a URL, can hide a query or a password. */
static bool is_opaque(struct route_text segment)
{
    for (size_t at = 0; at < segment.bytes; at++) {
        if (is_escape(segment.text + at, segment.bytes - at))
            return true;
    }
    return memmem(segment.text, segment.bytes, "://", 3) ||
           (memchr(segment.text, '&', segment.bytes) && memchr(segment.text, '=', segment.bytes));
}

void route_path_show(struct route_path *shown, const struct route_path *path)
{
    char *out = shown->store;

    shown->has_more = path->has_more;
    for (shown->count = 0; shown->count < path->count; shown->count++) {
        struct route_text segment = path->segments[shown->count];
        char collapsed[ROUTE_COLLAPSED_MAX];
        size_t bytes;

        if (is_opaque(segment))
            segment = (struct route_text){ROUTE_ID, strlen(ROUTE_ID)};
        bytes =
            escape(collapsed, route_segment_collapse(segment.text, segment.bytes, collapsed), out);
        if (out - shown->store + bytes + shown->count + 1 > ROUTE_PATH_MAX) {
            shown->has_more = true;
            return;
        }
        shown->segments[shown->count] = (struct route_text){out, bytes};
        out += bytes;
    }
}

size_t route_path_as_marked(const char *target, size_t bytes, char *out, size_t room)
{
    size_t kept = bytes_before("?", target, MIN(bytes, ROUTE_TARGET_MAX)), written = 0;
    const char *at = first_segment(target, kept) ?: target, *end = target + kept;

    for (;;) {
        char decoded[ROUTE_TARGET_MAX], text[1 + ROUTE_COLLAPSED_MAX] = "/";
        size_t length = bytes_before("/", at, end - at),
               taken = 1 + route_segment_collapse(decoded, decode(at, length, decoded), text + 1);

        taken = MIN(taken, room - written);
        memcpy(out + written, text, taken);
        written += taken;
        if (at + length == end)
            return written;
        at += length + 1;
    }
}
