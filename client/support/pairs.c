#include "support/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "support/memory.h"

/* Starts a string that holds a list. UTF-8 has no such byte, so no string from JSON does. */
#define MARK '\xff'
/* So many digits always fit a json_int_t. */
#define SAFE_DIGITS 18

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* What follows a number and then `mark`; NULL if the text does not start so. */
static const char *after_number(const char *text, char mark)
{
    const char *end = text;

    while (is_digit(*end))
        end++;
    if (end == text || end - text > SAFE_DIGITS || (*text == '0' && end > text + 1))
        return NULL;
    return *end == mark ? end + 1 : NULL;
}

static const char *after_list(const char *text)
{
    if (*text != '[')
        return NULL;
    do {
        if (text[1] != '[' || !(text = after_number(text + 2, ',')) ||
            !(text = after_number(text, ']')))
            return NULL;
    } while (*text == ',');
    return *text == ']' ? text + 1 : NULL;
}

json_t *pairs_take(const char **text)
{
    const char *end = after_list(*text);
    json_t *list;
    char *marked;
    size_t size;

    if (!end)
        return NULL;
    size = end - *text;
    marked = memory_allocate(size + 1);
    *marked = MARK;
    memcpy(marked + 1, *text, size);
    list = json_stringn_nocheck(marked, size + 1);
    free(marked);
    *text = end;
    return list;
}

const char *pairs_text(const json_t *list)
{
    const char *text = json_string_value(list);

    return text && *text == MARK ? text + 1 : NULL;
}

struct pairs pairs_start(const json_t *list)
{
    return (struct pairs){.rest = pairs_text(list), .array = list};
}

/* Moves past the number and the mark after it. */
static json_int_t take_number(const char **text)
{
    const char *at = *text;
    json_int_t number = 0;

    while (is_digit(*at))
        number = number * 10 + (*at++ - '0');
    *text = at + 1;
    return number;
}

bool pairs_next(struct pairs *pairs)
{
    const json_t *pair;

    /* `rest` is at the bracket or comma before a pair, or at the list's last bracket. */
    if (pairs->rest) {
        if (*pairs->rest == ']')
            return false;
        pairs->rest += 2;
        pairs->value = (double)take_number(&pairs->rest);
        pairs->count = take_number(&pairs->rest);
        return true;
    }
    pair = json_array_get(pairs->array, pairs->index);
    if (!pair)
        return false;
    pairs->index++;
    pairs->value = json_number_value(json_array_get(pair, 0));
    pairs->count = json_integer_value(json_array_get(pair, 1));
    return true;
}
