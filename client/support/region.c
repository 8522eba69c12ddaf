#include "support/region.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define uthash_malloc(size) region_allocate(region, size)
#define uthash_free(block, size)
#include <uthash.h>

#define LIST_FIRST_ROOM 16

struct region_block {
    struct region_block *next;
    void (*release)(void *); /* of the pointer that `data` holds, or NULL */
    void *data[];
};

struct list_entry {
    void *item;
    UT_hash_handle hh;
};

void *region_allocate(struct region *region, size_t size)
{
    struct region_block *block = memory_zeroed(1, sizeof(*block) + size);

    block->next = region->blocks;
    region->blocks = block;
    return block->data;
}

void *region_copy(struct region *region, const void *data, size_t size)
{
    return memcpy(region_allocate(region, size), size ? data : "", size);
}

void region_adopt(struct region *region, void *thing, void (*release)(void *))
{
    region_copy(region, &thing, sizeof(thing));
    region->blocks->release = release;
}

char *region_vformat(struct region *region, const char *format, va_list arguments)
{
    char *text = memory_vformat(format, arguments);

    region_adopt(region, text, free);
    return text;
}

char *region_format(struct region *region, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = region_vformat(region, format, arguments);
    va_end(arguments);
    return text;
}

void region_free(struct region *region)
{
    for (struct region_block *block; (block = region->blocks); free(block)) {
        region->blocks = block->next;
        if (block->release)
            block->release(block->data[0]);
    }
}

/* The room doubles, so a list can be full only when its count is a power of two. */
void list_add_untyped(struct region *region, struct list *list, void *item)
{
    size_t count = list->count, size = count * sizeof(*list->items);

    if (count == 0)
        list->items = region_allocate(region, LIST_FIRST_ROOM * sizeof(*list->items));
    else if (count >= LIST_FIRST_ROOM && (count & (count - 1)) == 0)
        list->items = memcpy(region_allocate(region, 2 * size), list->items, size);
    list->items[list->count++] = item;
    list->present = true;
}

void *list_find_untyped(const struct list *list, const char *name)
{
    struct list_entry *entry;

    if (list->index) {
        HASH_FIND_STR(list->index, name, entry);
        return entry ? entry->item : NULL;
    }
    list_each(item, list)
        if (**(const char **)item == *name && strcmp(*(const char **)item, name) == 0)
            return item;
    return NULL;
}

void *list_obtain_untyped(struct region *region, struct list *list, const char *name, size_t size)
{
    const char **item = list_find_untyped(list, name);
    struct list_entry *entry;

    if (item)
        return item;
    item = region_allocate(region, size);
    *item = name;
    list_add_untyped(region, list, item);
    entry = REGION_NEW(region, struct list_entry, .item = item);
    HASH_ADD_KEYPTR(hh, list->index, name, strlen(name), entry);
    return item;
}

struct ranked {
    double rank;
    size_t place;
    void *item;
};

static int compare_ranked(const void *left, const void *right, void *data)
{
    const struct ranked *a = left, *b = right;
    const struct list_order *order = data;

    if (a->rank != b->rank)
        return a->rank < b->rank ? 1 : -1;
    return (order->break_tie ? order->break_tie(a->item, b->item) : 0)
               ?: (a->place > b->place) - (a->place < b->place);
}

void list_sort_untyped(struct list *list, struct list_order *order)
{
    struct ranked *all = memory_zeroed(list->count, sizeof(*all));

    for (size_t i = 0; i < list->count; i++) {
        double rank = order->rank(list->items[i], order->context);

        all[i] = (struct ranked){isnan(rank) ? -INFINITY : rank, i, list->items[i]};
    }
    qsort_r(all, list->count, sizeof(*all), compare_ranked, order);
    for (size_t i = 0; i < list->count; i++)
        list->items[i] = all[i].item;
    free(all);
}
