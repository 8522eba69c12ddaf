/* What each group of blocks in a megablock is used for, by the descriptors at its start. */
#pragma once

#include "heap/runtime.h"
#include "heap/visitor.h"

enum heap_use {
    HEAP_USE_FREE,
    HEAP_USE_YOUNG, /* or the collector's own tables */
    HEAP_USE_PINNED,
    HEAP_USE_LARGE,
    HEAP_USE_OLD,
    HEAP_USE_SURVIVORS, /* of one collection; the next moves them to an old generation */
    HEAP_USE_COMPACT,
    HEAP_USE_SEGMENT,
    HEAP_USE_UNKNOWN,
};

/* Only one that starts a megablock can reach beyond it, and the next then have no descriptors. */
struct heap_group {
    uint64_t start, end;
    enum heap_use use;
    struct ghc_block block;
};

struct heap_groups {
    struct heap_group items[GHC_MEGABLOCK_BLOCKS];
    size_t count;
};

/* The groups cover the megablock from its first block on. Returns 0 or what read_pages does. */
int heap_groups_read(struct heap_reader *reader, const struct heap_runtime *runtime,
                     uint64_t megablock, struct heap_groups *groups);

/* Looks afresh whether a group has been freed, or put to another use. */
bool heap_group_has_gone(struct heap_reader *reader, const struct heap_runtime *runtime,
                         const struct heap_group *group);

enum heap_part heap_group_part(const struct heap_group *group);
