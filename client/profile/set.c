#include "profile/set.h"

#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"

#define FIRST_CAPACITY 64

static char *record_at(const struct set *set, uint32_t index)
{
    return (char *)set->records + index * set->record_size;
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct set *set, const void *key)
{
    uint64_t mask = set->capacity * 2ULL - 1;

    for (uint64_t hash = hash_bytes(key, set->key_size);; hash++) {
        uint32_t *slot = &set->slots[hash & mask];

        if (!*slot || memcmp(record_at(set, *slot - 1), key, set->key_size) == 0)
            return slot;
    }
}

static void grow(struct set *set)
{
    set->capacity = set->capacity ? set->capacity * 2 : FIRST_CAPACITY;
    set->records = memory_resize(set->records, set->capacity, set->record_size);
    free(set->slots);
    set->slots = memory_zeroed(set->capacity * 2ULL, sizeof(*set->slots));
    for (uint32_t i = 0; i < set->count; i++)
        *find_slot(set, record_at(set, i)) = i + 1;
}

uint32_t set_intern(struct set *set, const void *record, uint32_t limit)
{
    uint32_t *slot;

    if (!set->capacity || (set->count == set->capacity && set->count < limit))
        grow(set);
    slot = find_slot(set, record);
    if (!*slot) {
        if (set->count >= limit)
            return SET_NONE;
        memcpy(record_at(set, set->count), record, set->record_size);
        *slot = ++set->count;
    }
    return *slot - 1;
}

void set_free(struct set *set)
{
    free(set->records);
    free(set->slots);
}
