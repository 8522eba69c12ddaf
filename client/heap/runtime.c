#include "heap/runtime.h"

#include <string.h>

#include "heap/closures.h"
#include "lib/memory.h"

#define SEARCHED_MEGABLOCKS 256
#define GENERATION_BYTES_MAX 512
#define VERSION_DISTANCE_MAX (256 * 1024UL)

bool heap_is_list_end(struct heap_reader *reader, uint64_t closure)
{
    return !heap_holds(reader, closure) &&
           heap_closure_info(reader, closure).type == GHC_CONSTR_NOCAF;
}

/* With +RTS -G1 there is no second generation to show the size. */
static size_t size_of_only_generation(struct heap_reader *reader, uint64_t address)
{
    /* In some builds the lock lacks two counters of its use. */
    static const size_t sizes[] = {GHC_GENERATION_BYTES,
                                   GHC_THREADED_GENERATION_BYTES - 2 * GHC_WORD,
                                   GHC_THREADED_GENERATION_BYTES};
    size_t from_end =
        sizeof(struct ghc_generation_tail) - offsetof(struct ghc_generation_tail, old_threads);

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        if (heap_is_list_end(reader, heap_word(reader, address + sizes[i] - from_end)))
            return sizes[i];
    }
    return 0;
}

/* Each generation points to the next in their array, and the oldest to itself. */
static bool take_generations(struct heap_reader *reader, struct heap_runtime *runtime,
                             uint64_t first)
{
    struct ghc_generation generation;
    uint64_t at = first, bytes = 0;

    for (size_t i = 0; i < HEAP_GENERATIONS_MAX; i++, at += bytes) {
        if (!heap_read(reader, at, &generation, sizeof(generation)) || generation.number != i)
            return false;
        if (i == 0)
            bytes =
                generation.next == at ? size_of_only_generation(reader, at) : generation.next - at;
        if (bytes < GHC_GENERATION_BYTES || bytes > GENERATION_BYTES_MAX)
            return false;
        if (generation.next == at) {
            *runtime = (struct heap_runtime){.generations = first,
                                             .generation_count = i + 1,
                                             .generation_bytes = bytes,
                                             .way.threaded = bytes > GHC_GENERATION_BYTES};
            return true;
        }
        if (generation.next != at + bytes)
            return false;
    }
    return false;
}

bool heap_runtime_find(struct heap_reader *reader, struct heap_runtime *runtime)
{
    uint64_t start = reader->source->start;
    struct ghc_block block;

    heap_forget(reader);
    for (uint64_t at = start; at - start < SEARCHED_MEGABLOCKS * GHC_MEGABLOCK; at += GHC_BLOCK) {
        if (at % GHC_MEGABLOCK < GHC_FIRST_BLOCK * GHC_BLOCK)
            continue;
        if (!heap_block(reader, at, &block))
            return false;
        if (block.start == at && block.generation && block.generation_number == 0 &&
            take_generations(reader, runtime, block.generation))
            return true;
    }
    return false;
}

/*
 * Nothing in a thread shows whether its id has 32 bits, as in GHC 8.10, or 64. The runtime's
 * version is among its texts, as is the name of the closure that ends its lists.
 */
static bool is_ghc_8(struct heap_reader *reader, const struct heap_runtime *runtime, uint64_t end)
{
    static const char version[] = "\0008.10.";
    uint64_t name = heap_constructor_text(reader, &runtime->way, heap_word(reader, end));
    char text[HEAP_PAGE + sizeof(version) + 1];

    for (uint64_t at = name - VERSION_DISTANCE_MAX; at != name + VERSION_DISTANCE_MAX;
         at += HEAP_PAGE) {
        if (!heap_read(reader, at, text, sizeof(text)))
            continue;

        const char *found = memmem(text, sizeof(text) - 2, version, sizeof(version) - 1);

        if (found && found[sizeof(version)] == '\0')
            return true;
    }
    return false;
}

/* A capability starts with the info pointer of a black hole. */
static bool has_capability(struct heap_reader *reader, uint64_t fields, enum ghc_tso_version as)
{
    uint64_t capability = heap_word(reader, fields + ghc_tso_layouts[as].capability);

    return !heap_holds(reader, capability) &&
           heap_closure_info(reader, capability).type == GHC_BLACKHOLE;
}

static bool has_stack(struct heap_reader *reader, uint64_t fields)
{
    return heap_closure_info(reader, heap_word(reader, fields + GHC_TSO_STACK)).type == GHC_STACK;
}

bool heap_runtime_learn(struct heap_reader *reader, struct heap_runtime *runtime, uint64_t tso)
{
    enum ghc_tso_version version = GHC_TSO_9_10;

    runtime->way.header =
        has_stack(reader, tso + GHC_PLAIN_HEADER) ? GHC_PLAIN_HEADER : GHC_PROFILED_HEADER;

    uint64_t fields = tso + runtime->way.header;

    if (heap_closure_info(reader, tso).type != GHC_TSO || !has_stack(reader, fields))
        return false;
    if (!has_capability(reader, fields, version)) {
        /* Where later versions have the label, earlier ones have a list of exceptions. */
        uint64_t word = heap_word(reader, fields + ghc_tso_layouts[GHC_TSO_9_6].label);
        uint64_t end = heap_word(reader, heap_generation_tail(runtime, 0) +
                                             offsetof(struct ghc_generation_tail, old_threads));

        if (!has_capability(reader, fields, GHC_TSO_9_6))
            return false;
        if (!word || heap_closure_info(reader, word).type == GHC_ARR_WORDS)
            version = GHC_TSO_9_6;
        else if (heap_is_list_end(reader, end) && heap_closure_info(reader, word).type)
            version = is_ghc_8(reader, runtime, end) ? GHC_TSO_8_10 : GHC_TSO_9_0;
        else
            return false;
    }
    runtime->way.tso = &ghc_tso_layouts[version];
    return true;
}

bool heap_moment_read(struct heap_reader *reader, const struct heap_runtime *runtime,
                      struct heap_moment *moment)
{
    bool collecting = false;
    uint64_t epoch = 0;

    heap_forget(reader);
    for (size_t i = runtime->generation_count; i--;) {
        uint64_t at = runtime->generations + i * runtime->generation_bytes;
        struct ghc_generation_tail tail;
        struct ghc_generation head;

        if (!heap_read(reader, at, &head, sizeof(head)) ||
            !heap_read(reader, heap_generation_tail(runtime, i), &tail, sizeof(tail)))
            return false;
        epoch += head.collections;
        collecting |= tail.old_blocks || heap_holds(reader, tail.old_threads);
        moment->generations[i].threads = head.threads;
        moment->generations[i].epoch = epoch;
        moment->generations[i].collecting = collecting;
        if (i + 1 == runtime->generation_count)
            moment->may_be_nonmoving = i && head.collections && !head.blocks;
    }
    heap_forget(reader);
    return true;
}

bool heap_stood_still(const struct heap_moment *from, const struct heap_moment *to,
                      size_t generation)
{
    return !from->generations[generation].collecting && !to->generations[generation].collecting &&
           from->generations[generation].epoch == to->generations[generation].epoch;
}
