#include "heap/reader.h"

#include <errno.h>

#include "lib/hash.h"

#define HEAP_PAGES 1024
#define OTHER_PAGES 64
#define PAGES (HEAP_PAGES + OTHER_PAGES)
#define RUN_PAGES 8 /* that are read at once, since a call costs as much as copying five */
#define INFOS 8192

struct heap_cache {
    uint64_t age;
    struct {
        uint64_t address, age;
    } pages[PAGES];
    struct {
        uint64_t code;
        struct ghc_info info;
    } infos[INFOS];
    unsigned char (*bytes)[HEAP_PAGE];
};

void heap_reader_init(struct heap_reader *reader, const struct heap_source *source)
{
    *reader = (struct heap_reader){.source = source};
    reader->cache = memory_zeroed(1, sizeof(*reader->cache));
    reader->cache->bytes = memory_allocate(PAGES * HEAP_PAGE);
    heap_forget(reader);
}

void heap_reader_clear(struct heap_reader *reader)
{
    free(reader->cache->bytes);
    free(reader->cache);
}

void heap_forget(struct heap_reader *reader)
{
    reader->cache->age++;
}

/* The pages of a run have neighbouring slots. */
static size_t slot_of(const struct heap_reader *reader, uint64_t address)
{
    uint64_t page = address / HEAP_PAGE;

    return heap_holds(reader, address) ? page % HEAP_PAGES : HEAP_PAGES + page % OTHER_PAGES;
}

static bool is_cached(const struct heap_reader *reader, uint64_t address)
{
    const struct heap_cache *cache = reader->cache;
    size_t slot = slot_of(reader, address);

    return cache->pages[slot].address == address && cache->pages[slot].age == cache->age;
}

static int fetch(struct heap_reader *reader, uint64_t address, size_t count)
{
    struct heap_cache *cache = reader->cache;
    size_t slot = slot_of(reader, address);
    int error =
        reader->source->read_pages(reader->source->context, address, count, cache->bytes[slot]);

    for (size_t i = 0; i < count; i++) {
        cache->pages[slot + i].address = address + i * HEAP_PAGE;
        cache->pages[slot + i].age = error ? 0 : cache->age;
    }
    return error;
}

/* Reads ahead to the end of the run, in the direction in which the heap is being read. */
static bool fetch_ahead(struct heap_reader *reader, uint64_t address)
{
    size_t below = address / HEAP_PAGE % RUN_PAGES;

    if (!heap_holds(reader, address))
        return false;
    if (is_cached(reader, address - HEAP_PAGE))
        return fetch(reader, address, RUN_PAGES - below) == 0;
    return is_cached(reader, address + HEAP_PAGE) &&
           fetch(reader, address - below * HEAP_PAGE, below + 1) == 0;
}

static const unsigned char *page_at(struct heap_reader *reader, uint64_t address)
{
    if (!is_cached(reader, address) && !fetch_ahead(reader, address)) {
        int error = fetch(reader, address, 1);

        reader->ended |= error == -ESRCH;
        reader->swapped |= error == -ENODATA;
        if (error)
            return NULL;
    }
    return reader->cache->bytes[slot_of(reader, address)];
}

bool heap_read(struct heap_reader *reader, uint64_t address, void *into, size_t bytes)
{
    for (unsigned char *to = into; bytes;) {
        size_t offset = address % HEAP_PAGE;
        size_t part = bytes < HEAP_PAGE - offset ? bytes : HEAP_PAGE - offset;
        const unsigned char *page = page_at(reader, address - offset);

        if (!page)
            return false;
        memcpy(to, page + offset, part);
        to += part;
        address += part;
        bytes -= part;
    }
    return true;
}

uint64_t heap_word(struct heap_reader *reader, uint64_t address)
{
    uint64_t word;

    return heap_read(reader, address, &word, sizeof(word)) ? word : 0;
}

struct ghc_info heap_info(struct heap_reader *reader, uint64_t code)
{
    __typeof__(*reader->cache->infos) *slot = &reader->cache->infos[hash_mix(0, code) % INFOS];
    struct ghc_info info;

    if (slot->code == code)
        return slot->info;
    /* The collector leaves a pointer into the heap in what it has moved. */
    if (heap_holds(reader, code) || !heap_read(reader, code - sizeof(info), &info, sizeof(info)) ||
        info.type > GHC_LAST_CLOSURE)
        return (struct ghc_info){0};
    slot->code = code;
    return slot->info = info;
}

struct ghc_info heap_closure_info(struct heap_reader *reader, uint64_t closure)
{
    return heap_info(reader, heap_word(reader, closure & ~GHC_POINTER_TAG));
}

bool heap_block(struct heap_reader *reader, uint64_t address, struct ghc_block *block)
{
    return heap_holds(reader, address) &&
           heap_read(reader, ghc_block_of(address), block, sizeof(*block));
}
