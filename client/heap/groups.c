#include "heap/groups.h"

#define READS_MAX 3 /* of descriptors, which the runtime may be changing */

static enum heap_use use_of(const struct heap_runtime *runtime, const struct ghc_block *block)
{
    uint64_t bytes = block->blocks * GHC_BLOCK;
    size_t number = block->generation_number;
    bool is_nonmoving = block->flags & GHC_BLOCK_NONMOVING;

    if (number >= runtime->generation_count ||
        block->generation != runtime->generations + number * runtime->generation_bytes)
        return HEAP_USE_YOUNG;
    if (is_nonmoving && !(block->flags & (GHC_BLOCK_LARGE | GHC_BLOCK_COMPACT)))
        return bytes == GHC_SEGMENT_BYTES && block->start % GHC_SEGMENT_BYTES == 0
                   ? HEAP_USE_SEGMENT
                   : HEAP_USE_YOUNG;
    if (block->free - block->start > bytes)
        return number ? HEAP_USE_UNKNOWN : HEAP_USE_YOUNG;
    if (block->flags & GHC_BLOCK_COMPACT)
        return HEAP_USE_COMPACT;
    if (!(block->flags & GHC_BLOCK_LARGE)) {
        if (!number && !(block->flags & GHC_BLOCK_EVACUATED))
            return HEAP_USE_YOUNG;
        return number < heap_first_old(runtime) ? HEAP_USE_SURVIVORS : HEAP_USE_OLD;
    }
    /* A collection frees the large objects that it did not reach after it counts as over. */
    if (number && !is_nonmoving && !(block->flags & GHC_BLOCK_EVACUATED))
        return HEAP_USE_FREE;
    return block->flags & GHC_BLOCK_PINNED && block->blocks == 1 ? HEAP_USE_PINNED : HEAP_USE_LARGE;
}

static struct heap_group group_at(const struct heap_reader *reader,
                                  const struct heap_runtime *runtime, uint64_t start,
                                  const struct ghc_block *block)
{
    uint64_t offset = start % GHC_MEGABLOCK, next_megablock = start - offset + GHC_MEGABLOCK;
    uint64_t end = start + block->blocks * GHC_BLOCK;
    bool may_go_on = offset == GHC_FIRST_BLOCK * GHC_BLOCK && end % GHC_MEGABLOCK == 0;

    if (block->start != start || !block->blocks ||
        end > (may_go_on ? reader->source->end : next_megablock))
        return (struct heap_group){start, start + GHC_BLOCK, HEAP_USE_UNKNOWN, *block};
    /* What has been given back to the kernel can keep a length that no longer holds. */
    if (block->free == GHC_FREE_GROUP)
        return (struct heap_group){start, end < next_megablock ? end : next_megablock,
                                   HEAP_USE_FREE, *block};
    return (struct heap_group){start, end, use_of(runtime, block), *block};
}

int heap_groups_read(struct heap_reader *reader, const struct heap_runtime *runtime,
                     uint64_t megablock, struct heap_groups *groups)
{
    const struct heap_source *source = reader->source;
    uint64_t first = megablock + GHC_FIRST_BLOCK * GHC_BLOCK, end = megablock + GHC_MEGABLOCK;
    struct ghc_block blocks[GHC_MEGABLOCK_BLOCKS];
    bool makes_sense = false;

    for (size_t reads = 0; !makes_sense && reads < READS_MAX; reads++) {
        int error = source->read_pages(source->context, megablock, GHC_FIRST_BLOCK, blocks);

        if (error)
            return error;
        /* Without descriptors it is the rest of a large object that has been freed. */
        if (blocks[GHC_FIRST_BLOCK].start != first &&
            blocks[GHC_FIRST_BLOCK + 1].start != first + GHC_BLOCK) {
            groups->items[0] = (struct heap_group){first, end, HEAP_USE_FREE, {0}};
            groups->count = 1;
            return 0;
        }
        makes_sense = true;
        groups->count = 0;
        for (uint64_t at = first; at < end; at = groups->items[groups->count++].end) {
            groups->items[groups->count] =
                group_at(reader, runtime, at, &blocks[(at - megablock) / GHC_BLOCK]);
            makes_sense &= groups->items[groups->count].use != HEAP_USE_UNKNOWN;
        }
    }
    return 0;
}

bool heap_group_has_gone(struct heap_reader *reader, const struct heap_runtime *runtime,
                         const struct heap_group *group)
{
    struct ghc_block block;

    heap_forget(reader);
    if (!heap_block(reader, group->start, &block))
        return false;

    struct heap_group now = group_at(reader, runtime, group->start, &block);

    return now.use != group->use || now.end != group->end ||
           (group->use == HEAP_USE_SEGMENT && (uint8_t)block.free != (uint8_t)group->block.free);
}

enum heap_part heap_group_part(const struct heap_group *group)
{
    switch (group->use) {
    case HEAP_USE_FREE:
        return HEAP_PART_FREE;
    case HEAP_USE_YOUNG:
        return HEAP_PART_YOUNG;
    case HEAP_USE_PINNED:
        return HEAP_PART_PINNED;
    case HEAP_USE_LARGE:
        return HEAP_PART_LARGE;
    default:
        return HEAP_PART_OLD;
    }
}
