#include "lib/wanted.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool copy_part(char part[WANTED_NAME_MAX], const char *text, size_t bytes)
{
    snprintf(part, WANTED_NAME_MAX, "%.*s", (int)bytes, text);
    return bytes > 0 && bytes < WANTED_NAME_MAX;
}

/* The colons of a::b and of f[abi:cxx11] belong to the symbol. */
static bool split_function(const char *text, struct wanted_item *item)
{
    const char *colon = strchr(text, ':');

    item->symbol = text;
    if (!colon || colon[1] == ':' || (colon - text >= 4 && memcmp(colon - 4, "[abi", 4) == 0))
        return true;
    item->symbol = colon + 1;
    return copy_part(item->library, text, colon - text) && colon[1];
}

static bool copy_probe(char part[WANTED_NAME_MAX], const char *text, size_t bytes)
{
    const char *colon = copy_part(part, text, bytes) ? strchr(part, ':') : NULL;

    return colon && colon > part && colon[1] && !strpbrk(colon + 1, ":") && !strpbrk(part, ", \t");
}

static bool split_pair(const char *text, struct wanted_item *item)
{
    const char *comma = strchr(text, ',');
    const char *end = comma ? comma + 1 + strspn(comma + 1, " ") : NULL;

    return comma && copy_probe(item->start, text, comma - text) &&
           copy_probe(item->end, end, strlen(end));
}

static bool split(enum wanted_kind kind, const char *text, struct wanted_item *item)
{
    *item = (struct wanted_item){.kind = kind, .text = text};
    return kind == WANTED_FUNCTION ? split_function(text, item) : split_pair(text, item);
}

static const char *next_item(const char *item)
{
    return item + strlen(item) + 1;
}

static bool holds(const struct wanted *wanted, char kind, const char *text)
{
    for (const char *at = wanted->items; at < wanted->items + wanted->bytes; at = next_item(at)) {
        if (at[0] == kind && strcmp(at + 1, text) == 0)
            return true;
    }
    return false;
}

int wanted_add(struct wanted *wanted, enum wanted_kind kind, const char *text,
               struct failure *failure)
{
    size_t bytes = strlen(text) + 2;
    struct wanted_item item;

    if (!text[0] || holds(wanted, (char)kind, text))
        return 0;
    if (wanted->count == WANTED_ITEMS_MAX || bytes > WANTED_BYTES_MAX - wanted->bytes)
        return failure_set(failure, -E2BIG,
                           "more than %d functions and pairs of probes, or %d bytes of their "
                           "names; a glob can stand for several functions",
                           WANTED_ITEMS_MAX, WANTED_BYTES_MAX);
    if (!split(kind, text, &item))
        return failure_set(failure, -EINVAL, "expected %s, not \"%.200s\"",
                           kind == WANTED_FUNCTION ? "SYMBOL or LIBRARY:SYMBOL"
                                                   : "PROVIDER:START,PROVIDER:END",
                           text);
    if (kind == WANTED_PAIR && strcmp(item.start, item.end) == 0)
        return failure_set(failure, -EINVAL, "%s cannot both start and end a window", item.start);
    snprintf(wanted->items + wanted->bytes, bytes, "%c%s", kind, text);
    wanted->bytes += bytes;
    wanted->count++;
    return 0;
}

void wanted_get(const struct wanted *wanted, size_t index, struct wanted_item *item)
{
    const char *at = wanted->items;

    while (index--)
        at = next_item(at);
    split(at[0], at + 1, item);
}

bool wanted_same(const struct wanted *one, const struct wanted *other)
{
    for (const char *at = one->items; at < one->items + one->bytes; at = next_item(at)) {
        if (!holds(other, at[0], at + 1))
            return false;
    }
    return one->count == other->count;
}

bool wanted_in_file(const struct wanted_item *item, const char *path)
{
    static const char *const endings[] = {"", ".so", ".[0-9]*", ".so.*", "-[0-9]*.so*"};
    const char *slash = strrchr(path, '/');
    const char *name = slash && !strchr(item->library, '/') ? slash + 1 : path;

    for (size_t i = 0; item->library[0] && i < 2 * sizeof(endings) / sizeof(*endings); i++) {
        char pattern[2 * WANTED_NAME_MAX];

        snprintf(pattern, sizeof(pattern), "%s%s%s", item->library, endings[i / 2],
                 i % 2 ? " (deleted)" : "");
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return !item->library[0];
}

static void short_tag(const struct wanted_item *pair, char tag[2 * WANTED_NAME_MAX])
{
    size_t name = strcspn(pair->start, ":") + 1, shared = 0;

    for (size_t i = 0; pair->start[i] && pair->start[i] == pair->end[i]; i++) {
        if (i > name && pair->start[i] == '_' && pair->start[i - 1] != '_')
            shared = i;
    }
    snprintf(tag, 2 * WANTED_NAME_MAX, "%.*s", shared ? (int)shared : WANTED_NAME_MAX, pair->start);
}

void wanted_pair_tag(const struct wanted *wanted, size_t index, char tag[2 * WANTED_NAME_MAX])
{
    struct wanted_item pair, other;

    wanted_get(wanted, index, &pair);
    short_tag(&pair, tag);
    for (size_t i = 0; i < wanted->count; i++) {
        char other_tag[2 * WANTED_NAME_MAX];

        wanted_get(wanted, i, &other);
        if (i == index || other.kind != WANTED_PAIR)
            continue;
        short_tag(&other, other_tag);
        if (strcmp(tag, other_tag) == 0) {
            snprintf(tag, 2 * WANTED_NAME_MAX, "%s,%s", pair.start, pair.end);
            return;
        }
    }
}

void wanted_write(const struct wanted *wanted, enum wanted_kind kind, const char *key,
                  struct writer *out)
{
    struct wanted_item item;

    write_open(out, key, '[');
    for (size_t i = 0; i < wanted->count; i++) {
        wanted_get(wanted, i, &item);
        if (item.kind == kind)
            write_text(out, NULL, item.text);
    }
    write_close(out, ']');
}
