/* The generations of a running program's heap, each of which lists its threads. Calls can block. */
#pragma once

#include "runtime/ghc/facts.h"

#define GENERATIONS_MAX 8

struct generations {
    int memory_fd;
    uint64_t address, stride;
    unsigned count;
    unsigned header_bytes; /* of a closure */
};

struct generation {
    uint64_t threads;
    uint64_t old_threads; /* the end of a list, unless it is being collected */
    uint64_t old_blocks;  /* 0, likewise */
    uint32_t collections; /* in which it was the oldest that was collected */
};

int generations_read_global(int memory_fd, struct ghc_global global, void *value, size_t size);

/* All zeroes if it is not known. */
struct ghc_gc_mode generations_read_mode(const struct ghc_facts *ghc, int memory_fd);

/* Returns null, or why they cannot be read. */
const char *generations_locate(const struct ghc_facts *ghc, int memory_fd,
                               const struct ghc_gc_mode *mode, struct generations *all);

int generations_read(const struct generations *all, struct generation each[GENERATIONS_MAX]);

/* Whether the generations from `first` on have been left alone since `before` was read. */
bool generations_are_unchanged(const struct generations *all, const struct generation *before,
                               unsigned first);
