/*
 * The runtime's object linker has a table of the primops, through which code that it loads reaches
 * them. Only initLinker reads that table, so it leads nowhere in a program that never calls that.
 */
#pragma once

#include "runtime/ghc/search/code.h"
#include "runtime/ghc/x86_64/references.h"

#define LINKER_FUNCTIONS_MAX 8

/* The function that reads the table, and those in the runtime that lead to it. */
struct linker {
    uint64_t entries[LINKER_FUNCTIONS_MAX];
    size_t count; /* 0 if they were not found, or are too many */
};

enum linker_use {
    LINKER_UNUSED,
    LINKER_EXPORTED, /* only another file could start it */
    LINKER_MAY_RUN,
};

void linker_find(const struct code *code, struct linker *linker);

/* The referents, which references_find has filled in, include the linker's entries. */
enum linker_use linker_judge(const struct code *code, const struct linker *linker,
                             struct referent *referents, size_t count);
