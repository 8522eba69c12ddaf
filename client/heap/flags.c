#include "heap/flags.h"

#include <string.h>

#define SEARCHED_BYTES (256 * GHC_MEGABLOCK)
#define STATS_MAX 4
#define FACTOR_MAX 1e6
#define FLAGS_BYTES (sizeof(struct ghc_flags) + sizeof(double) + sizeof(struct ghc_flags_tail))

static bool take_flags(struct heap_runtime *runtime, const unsigned char *bytes)
{
    struct ghc_flags head;
    struct ghc_flags_tail tail;

    memcpy(&head, bytes, sizeof(head));
    if (head.stats > STATS_MAX || !head.stack_start || !head.stack_chunk || !head.nursery ||
        head.stack_buffer > head.stack_chunk / 2 || head.suggestion_is_automatic > 1 ||
        !(head.old_factor >= 1 / FACTOR_MAX && head.old_factor < FACTOR_MAX))
        return false;
    for (size_t at = sizeof(head); at + sizeof(tail) <= FLAGS_BYTES; at += sizeof(double)) {
        memcpy(&tail, bytes + at, sizeof(tail));
        if (tail.generations == runtime->generation_count && tail.nonmoving <= 1 &&
            tail.free_percent >= 0 && tail.free_percent <= 100) {
            runtime->flags = (struct heap_flags){true, tail.nonmoving, head.old_factor,
                                                 head.old_min, tail.dense_classes};
            return true;
        }
    }
    return false;
}

/* They are among the runtime's variables, which follow its static closures. */
bool heap_flags_find(struct heap_reader *reader, struct heap_runtime *runtime)
{
    uint64_t start =
        heap_word(reader, heap_generation_tail(runtime, runtime->generation_count - 1) +
                              offsetof(struct ghc_generation_tail, old_threads));
    unsigned char bytes[FLAGS_BYTES];

    if (!heap_is_list_end(reader, start))
        return false;
    start &= ~GHC_POINTER_TAG;
    for (uint64_t at = start; at - start < SEARCHED_BYTES && !heap_holds(reader, at);
         at += GHC_WORD) {
        reader->swapped = false;
        if (heap_read(reader, at, bytes, sizeof(bytes))) {
            if (take_flags(runtime, bytes))
                break;
        } else if (reader->swapped) {
            at += HEAP_PAGE - GHC_WORD - at % HEAP_PAGE;
        } else {
            break;
        }
    }
    return true;
}

/*
 * A major collection lets the oldest generation grow to -F times what survived, or to -o if that is
 * more. Under -M it may allow less, which makes this figure smaller.
 */
int64_t heap_flags_survived_bytes(struct heap_reader *reader, const struct heap_runtime *runtime)
{
    const struct heap_flags *flags = &runtime->flags;
    size_t oldest = runtime->generation_count - 1;
    struct ghc_generation head;

    if (!flags->known || !oldest ||
        !heap_read(reader, runtime->generations + oldest * runtime->generation_bytes, &head,
                   sizeof(head)))
        return -1;
    if (!head.collections || head.max_blocks <= flags->old_min_blocks)
        return 0;

    double bytes = ((double)head.max_blocks / flags->old_factor - 1) * GHC_BLOCK;

    return bytes >= 0 && bytes < (double)(reader->source->end - reader->source->start)
               ? (int64_t)bytes
               : -1;
}
