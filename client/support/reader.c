#include "support/reader.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "support/pairs.h"

/* So many digits always fit a json_int_t. */
#define SAFE_DIGITS 18
/* And so many are exact in a double. */
#define EXACT_DIGITS 15

const struct unwanted reader_histograms[] = {{.name = "histogram", .fate = UNWANTED_AS_PAIRS}, {0}};

struct quoted {
    const char *text; /* without the quotes */
    size_t size;
    bool plain; /* printable ASCII with no escape */
};

struct reader {
    const char *at;
    const struct unwanted *unwanted;
    json_t *open[READER_MAX_DEPTH];        /* borrowed */
    struct quoted names[READER_MAX_DEPTH]; /* of those; empty if they are no members */
    size_t depth;
};

static char peek(struct reader *reader)
{
    while (*reader->at == ' ' || *reader->at == '\n' || *reader->at == '\t' || *reader->at == '\r')
        reader->at++;
    return *reader->at;
}

static bool take(struct reader *reader, char mark)
{
    bool found = peek(reader) == mark;

    reader->at += found;
    return found;
}

static bool take_quoted(struct reader *reader, struct quoted *quoted)
{
    const unsigned char *end;

    if (!take(reader, '"'))
        return false;
    quoted->plain = true;
    for (end = (const unsigned char *)reader->at; *end != '"'; end++) {
        if (*end >= ' ' && *end < 0x80 && *end != '\\')
            continue;
        quoted->plain = false;
        end += *end == '\\';
        if (!*end)
            return false;
    }
    quoted->text = reader->at;
    quoted->size = (const char *)end - reader->at;
    reader->at += quoted->size + 1;
    return true;
}

static json_t *make_string(const struct quoted *quoted)
{
    if (quoted->plain)
        return json_stringn_nocheck(quoted->text, quoted->size);
    return json_loadb(quoted->text - 1, quoted->size + 2, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static const char *after_digits(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

static bool ends_word(char letter)
{
    return !letter || letter == ',' || letter == '}' || letter == ']';
}

/* Reads 12 and 1.5 itself. Signs, exponents, true, false, null and mistakes are left to Jansson. */
static json_t *read_word(struct reader *reader)
{
    const char *start = reader->at, *point = after_digits(start), *end = point;
    bool usual =
        point > start && point - start <= SAFE_DIGITS && (*start != '0' || point == start + 1);
    json_int_t number = 0;
    double scale = 1;

    if (*point == '.')
        end = after_digits(point + 1);
    if (!usual || end == point + 1 || !ends_word(*end)) {
        reader->at += strcspn(start, ",}]");
        return json_loadb(start, reader->at - start, JSON_DECODE_ANY, NULL);
    }
    reader->at = end;
    if (end > point && end - start > EXACT_DIGITS + 1)
        return json_real(strtod(start, NULL));
    while (start < point)
        number = number * 10 + (*start++ - '0');
    if (end == point)
        return json_integer(number);
    for (start++; start < end; scale *= 10)
        number = number * 10 + (*start++ - '0');
    /* Both are exact, so the quotient rounds as strtod does. */
    return json_real((double)number / scale);
}

/* An object or array comes back empty, with the reader just inside it. */
static json_t *begin_value(struct reader *reader)
{
    struct quoted quoted;

    if (take(reader, '{'))
        return json_object();
    if (take(reader, '['))
        return json_array();
    if (peek(reader) == '"')
        return take_quoted(reader, &quoted) ? make_string(&quoted) : NULL;
    return read_word(reader);
}

static bool skip_value(struct reader *reader)
{
    struct quoted quoted;

    for (size_t depth = 0;; reader->at++) {
        reader->at += strcspn(reader->at, depth ? "\"{}[]" : "\"{}[],");
        if (!*reader->at || (depth == 0 && ends_word(*reader->at)))
            return *reader->at != '\0';
        if (*reader->at != '"')
            depth = ends_word(*reader->at) ? depth - 1 : depth + 1;
        else if (take_quoted(reader, &quoted))
            reader->at--;
        else
            return false;
    }
}

static inline bool is_named(const struct quoted *key, const char *name)
{
    size_t same = 0;

    if (!name)
        return false;
    while (same < key->size && name[same] == key->text[same])
        same++;
    return same == key->size && !name[same];
}

static const struct unwanted *find_unwanted(const struct reader *reader, const struct quoted *key)
{
    for (const struct unwanted *each = reader->unwanted; each && each->name; each++)
        if (is_named(key, each->name))
            return is_named(&reader->names[reader->depth - 1], each->except_in) ? NULL : each;
    return NULL;
}

static bool enter(struct reader *reader, json_t *value, struct quoted name)
{
    if (!json_is_object(value) && !json_is_array(value))
        return true;
    if (reader->depth == READER_MAX_DEPTH)
        return false;
    reader->names[reader->depth] = name;
    reader->open[reader->depth++] = value;
    return true;
}

/* Consumes `value`, as Jansson's setters do whether they succeed or not. */
static bool set_member(json_t *object, const struct quoted *key, json_t *value)
{
    json_t *name;
    int error;

    if (key->plain)
        return json_object_setn_new_nocheck(object, key->text, key->size, value) == 0;
    name = make_string(key);
    error = json_object_set_new(object, json_string_value(name), value);
    json_decref(name);
    return !error;
}

static bool read_entry(struct reader *reader, json_t *owner)
{
    const struct unwanted *unwanted;
    const char *start;
    struct quoted key;
    json_t *value;

    if (json_is_array(owner)) {
        value = begin_value(reader);
        return json_array_append_new(owner, value) == 0 && enter(reader, value, (struct quoted){0});
    }
    if (!take_quoted(reader, &key) || !take(reader, ':'))
        return false;
    unwanted = find_unwanted(reader, &key);
    start = reader->at;
    if (unwanted && unwanted->fate != UNWANTED_AS_PAIRS)
        return skip_value(reader) &&
               (unwanted->fate == UNWANTED_DROPPED ||
                set_member(owner, &key, json_stringn(start, reader->at - start)));
    value = unwanted ? pairs_take(&reader->at) : NULL;
    if (!value)
        value = begin_value(reader);
    return set_member(owner, &key, value) && enter(reader, value, key);
}

json_t *reader_parse(const char *text, const struct unwanted *unwanted)
{
    struct reader reader = {.at = text, .unwanted = unwanted};
    json_t *root = begin_value(&reader);
    bool valid = root && enter(&reader, root, (struct quoted){0}), first = true;

    while (valid && reader.depth > 0) {
        size_t depth = reader.depth;
        json_t *owner = reader.open[depth - 1];

        if (take(&reader, json_is_array(owner) ? ']' : '}'))
            reader.depth--;
        else
            valid = (first || take(&reader, ',')) && read_entry(&reader, owner);
        first = reader.depth > depth;
    }
    if (valid && !peek(&reader))
        return root;
    json_decref(root);
    return NULL;
}
