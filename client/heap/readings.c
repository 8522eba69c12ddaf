#include "heap/readings.h"

#include "lib/hash.h"

#define FIRST_SLOTS 64

static uint32_t *slot_of(const struct readings *readings, uint64_t id)
{
    for (size_t at = hash_mix(0, id);; at++) {
        uint32_t *slot = &readings->slots[at & (readings->slot_count - 1)];

        if (!*slot || readings->items[*slot - 1].thread.id == id)
            return slot;
    }
}

static void grow(struct readings *readings)
{
    free(readings->slots);
    readings->slot_count = readings->slot_count ? 2 * readings->slot_count : FIRST_SLOTS;
    readings->slots = memory_zeroed(readings->slot_count, sizeof(*readings->slots));
    for (size_t i = 0; i < readings->count; i++)
        *slot_of(readings, readings->items[i].thread.id) = i + 1;
}

void readings_put(struct readings *readings, const struct reading *reading)
{
    if (2 * readings->count >= readings->slot_count)
        grow(readings);

    uint32_t *slot = slot_of(readings, reading->thread.id);

    if (!*slot) {
        if (readings->count == HEAP_THREADS_MAX)
            return;
        readings->items =
            memory_grow(readings->items, readings->count, &readings->capacity, sizeof(*reading));
        *slot = ++readings->count;
    }
    readings->items[*slot - 1] = *reading;
}

const struct reading *readings_find(const struct readings *readings, uint64_t id)
{
    uint32_t slot = readings->count ? *slot_of(readings, id) : 0;

    return slot ? &readings->items[slot - 1] : NULL;
}

void readings_clear(struct readings *readings)
{
    free(readings->items);
    free(readings->slots);
    *readings = (struct readings){0};
}
