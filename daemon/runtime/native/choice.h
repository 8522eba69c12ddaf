/* The functions of a file that --func names. */
#pragma once

#include "binary/names.h"
#include "runtime/native/matches.h"

#define CHOICE_CPU_S 20 /* for matching the names of one file */

struct chosen {
    const struct name *name; /* the plainest of its aliases that match */
    char *tag;
    uint32_t items; /* that match it, as bits */
};

struct choice {
    struct chosen functions[TARGET_FUNCTIONS_MAX]; /* the first of them, by address */
    size_t count;                                  /* of all */
    uint32_t found[WANTED_ITEMS_MAX];
    int demangle_error; /* as demangle_names gives it */
    bool gave_up;       /* for lack of time; nothing is chosen then */
};

void choice_make(const struct names *names, const struct question *question, uint64_t cpu_ns,
                 struct choice *choice);
void choice_clear(struct choice *choice);
