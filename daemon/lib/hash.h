/* uthash, with a hash function that is quick for short keys. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15ULL;

    return (uint64_t)product ^ (uint64_t)(product >> 64) ^ (hash << 23 | hash >> 41);
}

static inline uint64_t hash_bytes(const void *data, size_t bytes)
{
    const unsigned char *at = data;
    uint64_t hash = hash_mix(0x243f6a8885a308d3ULL, bytes), word;

    for (; bytes >= sizeof(word); at += sizeof(word), bytes -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = hash_mix(hash, word);
    }
    for (word = 0; bytes; bytes--)
        word = word << 8 | at[bytes - 1];
    return hash_mix(hash, word);
}

#define HASH_FUNCTION(key, bytes, hash) ((hash) = (unsigned)hash_bytes(key, bytes))
#define uthash_malloc(size) memory_allocate(size)

#include <uthash.h>
#include <utlist.h>

/* uthash lets chains reach 10 before it grows a table, and each link is a cache miss. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 4U

/* Empties a table, and calls `release` on each of its items. */
#define HASH_RELEASE(head, release)                                                                \
    do {                                                                                           \
        __typeof__(head) item_ = (head), next_;                                                    \
        HASH_CLEAR(hh, head);                                                                      \
        for (; item_; item_ = next_) {                                                             \
            next_ = item_->hh.next;                                                                \
            release(item_);                                                                        \
        }                                                                                          \
    } while (0)
