/* What one file holds of the functions and probes that were asked for. */
#pragma once

#include "support/wanted.h"
#include "target/findings.h"

struct question {
    const struct wanted *wanted;
    uint32_t items; /* as bits: those that are to be looked for in this file */
};

struct item_matches {
    uint32_t found; /* functions, or sites that start a pair */
    uint32_t ends;  /* sites that end one */
    uint32_t refused;
    char refusal[TARGET_REASON_MAX]; /* of the first of those, with its name */
};

/* One block of memory. */
struct matches {
    size_t bytes;
    size_t function_count; /* past TARGET_FUNCTIONS_MAX, none of them has sites */
    struct item_matches items[WANTED_ITEMS_MAX];
    size_t name_count;
    char names[]; /* the tags, each with its NUL */
};

finder functions_find, pairs_find;

/* Both make the file's matches if it has none, and may move them. */
struct item_matches *matches_of_item(struct findings *findings, size_t index);
/* Returns the number by which sites refer to it. */
uint16_t matches_add_name(struct findings *findings, const char *name);

void matches_refuse(struct findings *findings, size_t index, const char *name, const char *reason);
