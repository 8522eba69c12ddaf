/* Fills the unused first quarter of a made-up process with one group of blocks of each use. */
#pragma once

#include "fake.h"

#define FAKE_FLAGS (FAKE_END + 0x200)
#define FAKE_BLOCK(number) (FAKE_HEAP + (number)*GHC_BLOCK)
#define FAKE_ROW_OBJECTS 100

enum fake_block {
    FAKE_CONSTRUCTORS = GHC_FIRST_BLOCK, /* of 16 bytes */
    FAKE_THUNKS,                         /* of 24 */
    FAKE_COMPACT,                        /* two functions */
    FAKE_PINNED,                         /* 1000 bytes */
    FAKE_SEGMENT,                        /* three MVars, in slots of 32 */
    FAKE_LARGE = FAKE_SEGMENT + 8,       /* an array of 5000 bytes */
    FAKE_FREE = FAKE_LARGE + 2,
    FAKE_YOUNG = FAKE_SPACE_BYTES / GHC_BLOCK,
};

static inline struct ghc_block *fake_descriptor(struct fake *fake, size_t number)
{
    return (struct ghc_block *)fake_at(fake, ghc_block_of(FAKE_BLOCK(number)));
}

static inline uint64_t *fake_group(struct fake *fake, size_t number, uint32_t blocks,
                                   uint16_t flags, uint64_t used_bytes)
{
    *fake_descriptor(fake, number) =
        (struct ghc_block){.start = FAKE_BLOCK(number),
                           .free = FAKE_BLOCK(number) + used_bytes,
                           .generation = FAKE_GENERATIONS + GHC_THREADED_GENERATION_BYTES,
                           .generation_number = 1,
                           .flags = flags | GHC_BLOCK_EVACUATED,
                           .blocks = blocks};
    return fake_at(fake, FAKE_BLOCK(number));
}

static inline void fake_row(struct fake *fake, size_t number, uint64_t type, size_t words)
{
    uint64_t *row = fake_group(fake, number, 1, 0, FAKE_ROW_OBJECTS * words * GHC_WORD);

    for (size_t i = 0; i < FAKE_ROW_OBJECTS; i++)
        row[i * words] = fake_code(type);
}

/* The first two slots are in use by their place, and the sixth by its mark. */
static inline void fake_segment(struct fake *fake)
{
    uint64_t *words = fake_group(fake, FAKE_SEGMENT, 8, GHC_BLOCK_NONMOVING, 5);
    struct ghc_segment *segment = (struct ghc_segment *)words;

    segment->next_free = 2;
    segment->marks[5] = 1;
    for (size_t i = 0; i < 10; i++)
        words[127 + 4 * i] = fake_code(GHC_BLACKHOLE + 1);
}

static inline void fake_init_groups(struct fake *fake)
{
    struct ghc_flags *flags = (struct ghc_flags *)fake_at(fake, FAKE_FLAGS);
    uint64_t *words;

    *flags = (struct ghc_flags){
        .stack_start = 128, .stack_chunk = 4096, .nursery = 256, .old_min = 1, .old_factor = 3};
    *(struct ghc_flags_tail *)(flags + 1) =
        (struct ghc_flags_tail){.free_percent = 3, .generations = 2};
    fake_row(fake, FAKE_CONSTRUCTORS, GHC_CONSTR, 2);
    fake_row(fake, FAKE_THUNKS, GHC_THUNK, 3);
    words = fake_group(fake, FAKE_COMPACT, 1, GHC_BLOCK_COMPACT, 56);
    words[0] = FAKE_BLOCK(FAKE_COMPACT);
    words[3] = words[5] = fake_code(GHC_FUN);
    fake_group(fake, FAKE_PINNED, 1, GHC_BLOCK_LARGE | GHC_BLOCK_PINNED, 1000);
    fake_segment(fake);
    words = fake_group(fake, FAKE_LARGE, 2, GHC_BLOCK_LARGE, 5000);
    words[0] = fake_code(GHC_ARR_WORDS);
    words[1] = 5000 - 16;
    fake_descriptor(fake, FAKE_FREE)->free = GHC_FREE_GROUP;
    fake_descriptor(fake, FAKE_FREE)->blocks = FAKE_YOUNG - FAKE_FREE;
    fake_descriptor(fake, FAKE_YOUNG)->blocks = GHC_MEGABLOCK_BLOCKS - FAKE_YOUNG;
}
