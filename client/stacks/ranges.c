#include "stacks/ranges.h"

#include <stdlib.h>
#include <sys/param.h>

#include "support/memory.h"

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
    if (ranges->count == ranges->capacity) {
        ranges->capacity = MAX(16, 2 * ranges->capacity);
        ranges->items = memory_resize(ranges->items, ranges->capacity, sizeof(struct range));
    }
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
    size_t low = 0, high = ranges->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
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
