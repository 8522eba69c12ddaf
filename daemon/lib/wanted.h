/* The functions and pairs of USDT probes that are to make windows, as --func and --usdt name them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/failure.h"
#include "lib/writer.h"

#define WANTED_ITEMS_MAX 32
#define WANTED_BYTES_MAX 2048 /* of all items; each takes two more than its text */
#define WANTED_NAME_MAX 128   /* of PROVIDER:NAME and of LIBRARY, with the NUL */

enum wanted_kind {
    WANTED_FUNCTION = 'f',
    WANTED_PAIR = 'u',
};

/* All zeroes is an empty one. */
struct wanted {
    size_t count;
    size_t bytes;
    char items[WANTED_BYTES_MAX]; /* each is its kind, its text and a NUL */
};

struct wanted_item {
    enum wanted_kind kind;
    const char *text; /* this and `symbol` point into the list */
    const char *symbol;
    char library[WANTED_NAME_MAX]; /* empty for any file */
    char start[WANTED_NAME_MAX], end[WANTED_NAME_MAX];
};

/* Ignores an empty text, and one that is there already. Fails with -EINVAL or -E2BIG. */
int wanted_add(struct wanted *wanted, enum wanted_kind kind, const char *text,
               struct failure *failure);

void wanted_get(const struct wanted *wanted, size_t index, struct wanted_item *item);

/* Those of one kind, as an array. */
void wanted_write(const struct wanted *wanted, enum wanted_kind kind, const char *key,
                  struct writer *out);

/* Whether both have the same items, in whatever order. */
bool wanted_same(const struct wanted *one, const struct wanted *other);

/* Whether the item is to be looked for in the file at `path`. */
bool wanted_in_file(const struct wanted_item *item, const char *path);

/* A pair's tag: its provider and the words that both names begin with, if no other pair has that.
 */
void wanted_pair_tag(const struct wanted *wanted, size_t index, char tag[2 * WANTED_NAME_MAX]);
