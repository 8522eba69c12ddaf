#include "stacks/ranges.h"

#include <stdlib.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "lib/rank.h"

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
    ranges->items =
        memory_grow(ranges->items, ranges->count, &ranges->capacity, sizeof(struct range));
    ranges->items[ranges->count++] = (struct range){.start = start, .end = end, .value = value};
}

static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void ranges_sort(struct ranges *ranges)
{
    uint64_t reach = 0;

    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof(struct range), compare);
    for (size_t i = 0; i < ranges->count; i++) {
        reach = MAX(reach, ranges->items[i].end);
        ranges->items[i].reach = reach;
    }
}

size_t ranges_rank(const struct ranges *ranges, uint64_t address)
{
    return rank_of_address(ranges->items, ranges->count, sizeof(struct range),
                           offsetof(struct range, start), address);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    for (size_t i = ranges_rank(ranges, address); i && ranges->items[i - 1].reach > address; i--)
        if (ranges->items[i - 1].end > address)
            return &ranges->items[i - 1];
    return NULL;
}

void ranges_clear(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
