#include "runtime/ghc/sweep.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

#define CHUNK_BYTES (128 << 10)

struct pass {
    const struct binary *binary;
    sweep_visit *visit;
    void *context;
    uint8_t *buffer;
    uint64_t budget; /* sections that overlap must not multiply the work */
};

static bool sweep_range(struct pass *pass, uint64_t start, uint64_t size)
{
    if (size > pass->budget)
        return false;
    pass->budget -= size;
    for (uint64_t done = 0; done < size; done += CHUNK_BYTES) {
        size_t before = done ? SWEEP_MARGIN : 0;
        size_t wanted = MIN(size - done, CHUNK_BYTES + SWEEP_MARGIN);
        uint8_t *chunk = pass->buffer + SWEEP_MARGIN;

        memset(pass->buffer, 0, SWEEP_MARGIN);
        memset(chunk + wanted, 0, SWEEP_MARGIN);
        if (binary_read(pass->binary, start + done - before, chunk - before, before + wanted) !=
            before + wanted)
            return false;
        pass->visit(pass->context, start + done, chunk, MIN(wanted, CHUNK_BYTES));
    }
    return true;
}

static bool section_is(const struct binary_section *section, enum sweep_part part)
{
    if (!(section->flags & SHF_ALLOC) || section->type == SHT_NOBITS)
        return false;
    if (section->flags & SHF_EXECINSTR)
        return part == SWEEP_CODE;
    if (part == SWEEP_CONSTANTS)
        return section->type == SHT_PROGBITS && !(section->flags & SHF_WRITE);
    return part == SWEEP_DATA && section->type != SHT_STRTAB && section->type != SHT_GNU_HASH;
}

/* Without section headers, a segment of code may hold constants too. */
static bool segment_is(const struct binary_segment *segment, enum sweep_part part)
{
    if (part == SWEEP_CODE)
        return segment->executable;
    return part == SWEEP_DATA || !segment->writable;
}

bool sweep(const struct binary *binary, enum sweep_part part, sweep_visit *visit, void *context)
{
    struct pass pass = {binary, visit, context,
                        memory_resize(NULL, CHUNK_BYTES + 3 * SWEEP_MARGIN, 1), 2 * binary->size};
    bool complete = true;

    for (size_t i = 0; i < binary->section_count; i++) {
        if (section_is(&binary->sections[i], part))
            complete &= sweep_range(&pass, binary->sections[i].address, binary->sections[i].size);
    }
    for (size_t i = 0; binary->section_count == 0 && i < binary->segment_count; i++) {
        if (segment_is(&binary->segments[i], part))
            complete &= sweep_range(&pass, binary->segments[i].address, binary->segments[i].size);
    }
    free(pass.buffer);
    return complete;
}

struct search {
    const void *bytes;
    size_t size, count;
    uint64_t address;
};

static void search_chunk(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct search *search = context;
    const uint8_t *end = bytes + size + search->size - 1;

    for (const uint8_t *at = bytes; (at = memmem(at, end - at, search->bytes, search->size));
         at++) {
        search->count++;
        search->address = address + (at - bytes);
    }
}

size_t sweep_search(const struct binary *binary, enum sweep_part part, const void *bytes,
                    size_t size, uint64_t *address)
{
    struct search search = {bytes, size, 0, 0};

    sweep(binary, part, search_chunk, &search);
    *address = search.address;
    return search.count;
}
