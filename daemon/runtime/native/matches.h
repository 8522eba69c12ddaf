/* What one file holds of the functions and probes that were asked for. */
#pragma once

#include "runtime/target.h"

struct item_matches {
    uint32_t found; /* functions, or sites that start a pair */
    uint32_t ends;  /* sites that end one */
    uint32_t refused;
    char refusal[FINDINGS_REASON_MAX]; /* of the first of those, with its name */
};

/* The details of that file's findings, if it has any. */
struct matches {
    bool is_go;
    size_t function_count; /* past TARGET_FUNCTIONS_MAX, none of them has sites */
    struct item_matches items[WANTED_ITEMS_MAX];
    size_t name_count;
    char names[]; /* the tags, each with its NUL */
};

/* Both make the file's matches if it has none, and may move them. */
struct matches *matches_of(struct findings *findings);
/* Returns the number by which sites refer to it. */
uint16_t matches_add_name(struct findings *findings, const char *name);

void matches_refuse(struct findings *findings, size_t index, const char *name, const char *reason);

/* They answer --func and --usdt. */
finder functions_find, pairs_find;
