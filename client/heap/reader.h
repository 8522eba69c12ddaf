/* Words, info tables and block descriptors of a process, through caches of a fixed size. */
#pragma once

#include "heap/source.h"
#include "lib/ghc_heap.h"

struct heap_reader {
    const struct heap_source *source;
    bool ended;   /* the process has */
    bool swapped; /* a read has failed for that reason; the caller may reset this */
    struct heap_cache *cache;
};

void heap_reader_init(struct heap_reader *reader, const struct heap_source *source);
void heap_reader_clear(struct heap_reader *reader);

/* What is read after this is no older than the call. Info tables stay: they do not change. */
void heap_forget(struct heap_reader *reader);

bool heap_read(struct heap_reader *reader, uint64_t address, void *into, size_t bytes);

/* 0 if it cannot be read. */
uint64_t heap_word(struct heap_reader *reader, uint64_t address);

/* The info table of a code address. Its type is 0 if there is none. */
struct ghc_info heap_info(struct heap_reader *reader, uint64_t code);

/* The info table of a closure, whose pointer may be tagged. */
struct ghc_info heap_closure_info(struct heap_reader *reader, uint64_t closure);

/* The descriptor of the block that holds an address; false if that is not in the heap. */
bool heap_block(struct heap_reader *reader, uint64_t address, struct ghc_block *block);

static inline bool heap_holds(const struct heap_reader *reader, uint64_t address)
{
    return address >= reader->source->start && address < reader->source->end;
}
