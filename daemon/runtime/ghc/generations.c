#include "runtime/ghc/generations.h"

#include <errno.h>
#include <string.h>

#include "lib/ghc_heap.h"
#include "runtime/live_data.h"

#define GENERATION_BYTES_MAX 512 /* the size of its lock varies */

int generations_read_global(int memory_fd, struct ghc_global global, void *value, size_t size)
{
    uint64_t address = global.address;

    if (global.is_indirect && live_data_read(memory_fd, address, &address, sizeof(address)))
        return -EFAULT;
    return live_data_read(memory_fd, address + global.offset, value, size);
}

int generations_read(const struct generations *all, struct generation each[GENERATIONS_MAX])
{
    uint8_t bytes[GENERATIONS_MAX * GENERATION_BYTES_MAX];
    int error = live_data_read(all->memory_fd, all->address, bytes, all->count * all->stride);

    for (unsigned i = 0; !error && i < all->count; i++) {
        struct ghc_generation head;
        struct ghc_generation_tail tail;

        memcpy(&head, bytes + i * all->stride, sizeof(head));
        memcpy(&tail, bytes + (i + 1) * all->stride - sizeof(tail), sizeof(tail));
        each[i] =
            (struct generation){head.threads, tail.old_threads, tail.old_blocks, head.collections};
    }
    return error;
}

bool generations_are_unchanged(const struct generations *all, const struct generation *before,
                               unsigned first)
{
    struct generation now[GENERATIONS_MAX];

    if (generations_read(all, now))
        return false;
    for (unsigned i = first; i < all->count; i++) {
        if (now[i].collections != before[i].collections ||
            now[i].old_threads != before[0].old_threads)
            return false;
    }
    return true;
}

struct ghc_gc_mode generations_read_mode(const struct ghc_facts *ghc, int memory_fd)
{
    struct ghc_gc_mode mode;

    if (!ghc->gc_mode.address ||
        generations_read_global(memory_fd, ghc->gc_mode, &mode, sizeof(mode)))
        return (struct ghc_gc_mode){0};
    return mode;
}

const char *generations_locate(const struct ghc_facts *ghc, int memory_fd,
                               const struct ghc_gc_mode *mode, struct generations *all)
{
    uint64_t next;

    *all = (struct generations){memory_fd, .count = mode->generations,
                                .header_bytes = ghc->layout.array_length};
    if (!ghc->gc_mode.address || !ghc->youngest.address || all->header_bytes > GHC_PROFILED_HEADER)
        return "the code of this GHC runtime does not show where it lists its threads";
    if (generations_read_global(memory_fd, ghc->youngest, &all->address, 8) || !all->address ||
        live_data_read(memory_fd, all->address + offsetof(struct ghc_generation, next), &next, 8))
        return "the runtime has not started";
    if (all->count < 2 || all->count > GENERATIONS_MAX)
        return "threads are counted only with 2 to 8 generations (+RTS -G)";
    all->stride = next - all->address;
    if (all->stride < GHC_GENERATION_BYTES || all->stride > GENERATION_BYTES_MAX)
        return "the runtime's generations are not as expected";
    return NULL;
}
