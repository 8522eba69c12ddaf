#include "support/arena.h"

#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "support/memory.h"

#define HUGE_PAGE_BYTES (2UL << 20)

static char *arena;
static size_t used;

static void *allocate(size_t size)
{
    char *block = arena + used;

    if (size >= ARENA_BYTES - used)
        return memory_allocate(size);
    /* Jansson's widest members are pointers, doubles and long longs. */
    used += roundup(MAX(size, 1), sizeof(double));
    return block;
}

void arena_release(void *block)
{
    if (!arena || (uintptr_t)block - (uintptr_t)arena >= ARENA_BYTES)
        free(block);
}

void arena_start(void)
{
    if (arena || !(arena = aligned_alloc(HUGE_PAGE_BYTES, ARENA_BYTES)))
        return;
    madvise(arena, ARENA_BYTES, MADV_HUGEPAGE);
    json_set_alloc_funcs(allocate, arena_release);
}
