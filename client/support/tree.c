#include "support/tree.h"

#include <stdlib.h>
#include <sys/param.h>

#include "lib/memory.h"

#define FIRST_CHUNK_BYTES 4096

/* Jansson's allocator takes no context. */
static struct arena {
    struct region *region;
    char *next;
    size_t room, taken;
    json_malloc_t usual_allocate;
    json_free_t usual_free;
} arena;

static void *allocate(size_t size)
{
    size = roundup(size, sizeof(json_int_t));
    if (size > arena.room) {
        arena.room = MAX(size, FIRST_CHUNK_BYTES + arena.taken / 8);
        arena.next = memory_allocate(arena.room);
        region_adopt(arena.region, arena.next, free);
    }
    arena.next += size;
    arena.room -= size;
    arena.taken += size;
    return arena.next - size;
}

static void keep(void *block)
{
    (void)block;
}

void tree_begin(struct region *region)
{
    arena = (struct arena){.region = region};
    json_get_alloc_funcs(&arena.usual_allocate, &arena.usual_free);
    json_set_alloc_funcs(allocate, keep);
}

void tree_end(void)
{
    json_set_alloc_funcs(arena.usual_allocate, arena.usual_free);
}

size_t tree_bytes(void)
{
    return arena.taken;
}
