/* Address ranges that are added, sorted once and then searched. They may nest and overlap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start, end;
    uint64_t value;
    uint64_t reach; /* the highest end so far in sorted order */
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value);

/* By start, then by value. */
void ranges_sort(struct ranges *ranges);

/* How many start at or below the address. */
size_t ranges_rank(const struct ranges *ranges, uint64_t address);

/* The last in sorted order that holds the address; or NULL. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);

void ranges_clear(struct ranges *ranges);
