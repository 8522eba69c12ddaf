/* A growing array of records that are also found by their first bytes. It spends 8 to 16 bytes on
 * each record where uthash spends 56, which matters with millions of 8-byte stack nodes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SET_NONE UINT32_MAX

struct set {
    size_t record_size, key_size;
    void *records; /* in the order of their arrival; they move as the set grows */
    uint32_t count;
    uint32_t capacity;
    uint32_t *slots; /* twice the capacity: 0, or a record's index plus 1 */
};

/* An empty set whose key is what precedes `first_value`. Keys must have no padding. */
#define SET_OF(type, first_value)                                                                  \
    ((struct set){.record_size = sizeof(type), .key_size = offsetof(type, first_value)})
#define SET_OF_KEYS(type) ((struct set){.record_size = sizeof(type), .key_size = sizeof(type)})

/* The index of the record with the key of `record`. If there is none, it adds a copy of `record`,
 * or returns SET_NONE if it has `limit` records already. */
uint32_t set_intern(struct set *set, const void *record, uint32_t limit);

void set_free(struct set *set);
