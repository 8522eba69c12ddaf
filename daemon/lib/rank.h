/* Search in an array that is sorted by address. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* How many items start at or before `address`. Each has `size` bytes, and its start as a uint64_t
 * at `offset`. */
static inline size_t rank_of_address(const void *items, size_t count, size_t size, size_t offset,
                                     uint64_t address)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (*(const uint64_t *)((const char *)items + middle * size + offset) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
