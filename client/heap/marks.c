#include "heap/marks.h"

#include <stdlib.h>

#include "lib/ghc_heap.h"
#include "lib/memory.h"

#define WORD_BITS 64
#define MEGABLOCK_WORDS (GHC_MEGABLOCK / GHC_WORD)
#define MEGABLOCKS_MAX (1UL << 22)
#define KEPT_CAPACITY 64 /* of a queue, so that a list's next cell costs no allocation */

struct marks_megablock {
    uint64_t bits[MEGABLOCK_WORDS / WORD_BITS][MARKS];
    struct queue {
        uint64_t *items; /* an offset above a chain */
        size_t count, capacity;
    } queues[2];
};

void marks_init(struct marks *marks, const struct heap_source *source)
{
    size_t count = (source->end - source->start + GHC_MEGABLOCK - 1) / GHC_MEGABLOCK;

    *marks = (struct marks){.start = source->start,
                            .count = count < MEGABLOCKS_MAX ? count : MEGABLOCKS_MAX};
    marks->megablocks = memory_zeroed(marks->count + 1, sizeof(struct marks_megablock *));
}

void marks_clear(struct marks *marks)
{
    for (size_t i = 0; i < marks->count; i++) {
        if (!marks->megablocks[i])
            continue;
        free(marks->megablocks[i]->queues[0].items);
        free(marks->megablocks[i]->queues[1].items);
        free(marks->megablocks[i]);
    }
    free(marks->megablocks);
    free(marks->levels[0].items);
    free(marks->levels[1].items);
}

static struct marks_megablock *find(const struct marks *marks, uint64_t address)
{
    uint64_t index = (address - marks->start) / GHC_MEGABLOCK;

    return index < marks->count ? marks->megablocks[index] : NULL;
}

static struct marks_megablock *make(struct marks *marks, uint64_t address)
{
    uint64_t index = (address - marks->start) / GHC_MEGABLOCK;

    if (index >= marks->count)
        return NULL;
    if (!marks->megablocks[index]) {
        marks->megablocks[index] = memory_zeroed(1, sizeof(struct marks_megablock));
        marks->bytes += sizeof(struct marks_megablock);
    }
    return marks->megablocks[index];
}

static uint64_t *bits_of(struct marks_megablock *megablock, enum mark mark, uint64_t address)
{
    return &megablock->bits[address % GHC_MEGABLOCK / GHC_WORD / WORD_BITS][mark];
}

static uint64_t bit_of(uint64_t address)
{
    return 1ULL << address / GHC_WORD % WORD_BITS;
}

bool marks_has(const struct marks *marks, enum mark mark, uint64_t address)
{
    struct marks_megablock *megablock = find(marks, address);

    return megablock && *bits_of(megablock, mark, address) & bit_of(address);
}

bool marks_set(struct marks *marks, enum mark mark, uint64_t address)
{
    struct marks_megablock *megablock = make(marks, address);

    if (!megablock || *bits_of(megablock, mark, address) & bit_of(address))
        return false;
    *bits_of(megablock, mark, address) |= bit_of(address);
    return true;
}

bool marks_unset(struct marks *marks, enum mark mark, uint64_t address)
{
    if (!marks_has(marks, mark, address))
        return false;
    *bits_of(find(marks, address), mark, address) &= ~bit_of(address);
    return true;
}

uint64_t marks_find(const struct marks *marks, enum mark mark, uint64_t from)
{
    for (uint64_t at = from; (at - marks->start) / GHC_MEGABLOCK < marks->count;) {
        struct marks_megablock *megablock = find(marks, at);
        uint64_t span = megablock ? WORD_BITS * GHC_WORD : GHC_MEGABLOCK;
        uint64_t bits = megablock ? *bits_of(megablock, mark, at) & -bit_of(at) : 0;

        at -= at % span;
        if (bits)
            return at + __builtin_ctzll(bits) * GHC_WORD;
        at += span;
    }
    return 0;
}

void marks_enqueue(struct marks *marks, uint64_t address, uint32_t chain)
{
    struct marks_megablock *megablock = make(marks, address);
    struct marks_level *level = &marks->levels[marks->next];

    if (!megablock)
        return;

    struct queue *queue = &megablock->queues[marks->next];

    if (!queue->count) {
        level->items = memory_grow(level->items, level->count, &level->capacity, sizeof(uint32_t));
        level->items[level->count++] = (address - marks->start) / GHC_MEGABLOCK;
    }
    if (queue->count == queue->capacity) {
        marks->bytes -= queue->capacity * sizeof(uint64_t);
        queue->items = memory_grow(queue->items, queue->count, &queue->capacity, sizeof(uint64_t));
        marks->bytes += queue->capacity * sizeof(uint64_t);
    }
    queue->items[queue->count++] = address % GHC_MEGABLOCK << MARKS_CHAIN_BITS | chain;
}

int marks_take_level(struct marks *marks,
                     int (*take)(void *context, uint64_t address, uint32_t chain), void *context)
{
    unsigned current = marks->next;
    struct marks_level *level = &marks->levels[current];
    int error = 0;

    marks->next = !current;
    for (size_t i = 0; i < level->count; i++) {
        struct queue *queue = &marks->megablocks[level->items[i]]->queues[current];
        uint64_t start = marks->start + level->items[i] * GHC_MEGABLOCK;

        for (size_t j = 0; j < queue->count && !error; j++)
            error = take(context, start + (queue->items[j] >> MARKS_CHAIN_BITS),
                         queue->items[j] % (1U << MARKS_CHAIN_BITS));
        queue->count = 0;
        if (queue->capacity > KEPT_CAPACITY) {
            marks->bytes -= queue->capacity * sizeof(uint64_t);
            free(queue->items);
            *queue = (struct queue){0};
        }
    }
    level->count = 0;
    return error;
}
