#include "model/route_segment.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool is_separator(char c)
{
    return c && strchr("-_.,:;+=~ ", c);
}

static size_t count(int (*is_wanted)(int), const char *text, size_t bytes)
{
    size_t total = 0;

    for (size_t i = 0; i < bytes; i++)
        total += is_wanted((unsigned char)text[i]) != 0;
    return total;
}

static size_t word_bytes(const char *text, size_t bytes)
{
    size_t length = 0;

    while (length < bytes && !is_separator(text[length]))
        length++;
    return length;
}

static bool is_number(const char *text, size_t bytes)
{
    return bytes && count(isdigit, text, bytes) == bytes;
}

/* The shorter ones are words ("feed", "facade") and names ("2fa", "e2e"). */
static bool is_hex_id(const char *text, size_t bytes)
{
    if (bytes >= 2 && memcmp(text, "0x", 2) == 0)
        return bytes > 2 && count(isxdigit, text + 2, bytes - 2) == bytes - 2;
    return count(isxdigit, text, bytes) == bytes &&
           bytes >= (count(isdigit, text, bytes) ? 4U : 7U);
}

/* Base 32 to base 64: many capitals and digits, in no order that a name would have. */
static bool is_token(const char *text, size_t bytes)
{
    size_t joined = 0, capitals = 0, digits = 0, digit_runs = 0, length;
    bool after_capital = false, camel_case = true;

    if (bytes < 16)
        return false;
    for (size_t at = 0; at < bytes; at += length + 1) {
        const unsigned char *word = (const unsigned char *)text + at;

        length = word_bytes(text + at, bytes - at);
        if (is_number(text + at, length))
            continue;
        if (length >= 20 && count(isdigit, text + at, length))
            return true;
        for (size_t i = 0; i < length; i++) {
            camel_case &= !isdigit(word[i]) && !(after_capital && isupper(word[i]));
            after_capital = isupper(word[i]);
            capitals += after_capital;
            digits += isdigit(word[i]) != 0;
            digit_runs += isdigit(word[i]) && !(i && isdigit(word[i - 1]));
        }
        joined += length;
    }
    return digit_runs >= 3 ||
           (6 * (capitals + digits) > joined && capitals != joined && !camel_case);
}

static bool is_one_id(const char *stem, size_t bytes)
{
    char bare[ROUTE_SEGMENT_MAX] = "";
    size_t length = 0;

    for (size_t i = 0; i < bytes; i++) {
        if (!is_separator(stem[i]))
            bare[length++] = stem[i];
    }
    return is_number(bare, length) || is_hex_id(bare, length) || is_token(stem, bytes);
}

static char *put_id(char *out)
{
    return mempcpy(out, ROUTE_ID, strlen(ROUTE_ID));
}

/* Identifiers that follow each other become one. */
static char *collapse_words(const char *stem, size_t bytes, char *out)
{
    char *after_id = NULL;

    for (size_t at = 0, length; at < bytes; at += length ?: 1) {
        const char *word = stem + at;

        length = word_bytes(word, bytes - at);
        if (!length) {
            *out++ = *word;
        } else if (is_number(word, length) || is_hex_id(word, length) ||
                   count(isdigit, word, length) >= 3) {
            out = after_id = after_id ?: put_id(out);
        } else {
            out = mempcpy(out, word, length);
            after_id = NULL;
        }
    }
    return out;
}

static size_t extension_bytes(const char *text, size_t bytes)
{
    size_t letters = 0;

    while (letters < bytes && islower((unsigned char)text[bytes - letters - 1]))
        letters++;
    return letters >= 1 && letters <= 5 && letters < bytes && text[bytes - letters - 1] == '.'
               ? letters + 1
               : 0;
}

size_t route_segment_collapse(const char *text, size_t bytes, char out[ROUTE_COLLAPSED_MAX])
{
    size_t stem = bytes - extension_bytes(text, bytes);
    char *end;

    if (bytes > ROUTE_SEGMENT_MAX || memchr(text, '@', bytes))
        return put_id(out) - out;
    if (count(islower, text, bytes) == bytes && !is_hex_id(text, bytes))
        return (char *)mempcpy(out, text, bytes) - out;
    end = is_one_id(text, stem) ? put_id(out) : collapse_words(text, stem, out);
    return (char *)mempcpy(end, text + stem, bytes - stem) - out;
}
