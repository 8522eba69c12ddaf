/* The tags of one process, each stored once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/hash.h"

#define TAGS_MAX 4096         /* of windows, and as many again of points */
#define TAG_SHOWN_MAX 200     /* bytes; also of labels */
#define TAG_COMPARED_MAX 4000 /* bytes that tell tags apart, whatever prefix came before them */
#define TAG_OVERFLOW "(other tags)"

struct tag {
    uint64_t identity;
    uint64_t open;     /* windows */
    uint64_t ends_due; /* of windows that perfd gave up on, and that the program may yet close */
    bool
        is_unlisted; /* its service counts it under TAG_OVERFLOW for good, so that no total falls */
    char *text;
    UT_hash_handle hh;
};

/* All zeroes is an empty one. */
struct tag_table {
    struct tag *tags;
    struct tag *overflow;
};

uint64_t tag_identity(const char *text, size_t bytes);

/* Null if it is not there. */
struct tag *tag_find(const struct tag_table *table, uint64_t identity);

/* Past TAGS_MAX, new tags share the overflow tag. The result lives as long as the table. */
struct tag *tag_intern(struct tag_table *table, uint64_t identity, const char *text, size_t bytes);
void tag_table_clear(struct tag_table *table);

/* A copy for reports, which the caller frees. A long text is cut, and ends with a hash of it. */
char *tag_shown(const char *text, size_t bytes);
