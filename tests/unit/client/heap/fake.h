/*
 * A made-up process of GHC 9.10 with two generations. Thread N has the label "N" and the state
 * that fake_state gives, and its stack has 1 + N % 3 frames, in two chunks.
 */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "heap/threads.h"
#include "lib/ghc_heap.h"

#define FAKE_STATIC 0x400000UL
#define FAKE_STATIC_BYTES 0x4000UL
#define FAKE_HEAP GHC_USUAL_HEAP
#define FAKE_HEAP_BYTES GHC_MEGABLOCK
#define FAKE_SPACE_BYTES 0x40000UL /* a generation is copied between two of these */
#define FAKE_MVARS 3

enum {
    FAKE_END = FAKE_STATIC + 0x2000,
    FAKE_CAPABILITY = FAKE_STATIC + 0x2100,
    FAKE_GENERATIONS = FAKE_STATIC + 0x3000,
};

struct fake {
    uint64_t statics[FAKE_STATIC_BYTES / GHC_WORD], heap[FAKE_HEAP_BYTES / GHC_WORD];
    uint64_t free[2];
    size_t thread_count, old_count; /* ids start at 1, and the lower ones are old */
    size_t reads, waits, waits_max;
    int (*before_read)(struct fake *fake, uint64_t address);
    void *context;
};

static inline uint64_t *fake_at(struct fake *fake, uint64_t address)
{
    if (address - FAKE_STATIC < FAKE_STATIC_BYTES)
        return &fake->statics[(address - FAKE_STATIC) / GHC_WORD];
    if (address - FAKE_HEAP < FAKE_HEAP_BYTES)
        return &fake->heap[(address - FAKE_HEAP) / GHC_WORD];
    return NULL;
}

static inline uint64_t fake_code(uint64_t type)
{
    return FAKE_STATIC + 64 * type + 32;
}

static inline enum heap_state fake_state(uint64_t id)
{
    static const enum heap_state states[] = {HEAP_MVAR, HEAP_MVAR, HEAP_RUNNABLE, HEAP_STM,
                                             HEAP_BLACKHOLE};

    return states[id % 5];
}

static inline struct ghc_generation *fake_generation(struct fake *fake, size_t number)
{
    return (void *)fake_at(fake, FAKE_GENERATIONS + number * GHC_THREADED_GENERATION_BYTES);
}

static inline struct ghc_generation_tail *fake_tail(struct fake *fake, size_t number)
{
    return (struct ghc_generation_tail *)fake_generation(fake, number + 1) - 1;
}

#define FAKE_NEW(fake, generation, type, ...)                                                      \
    fake_new(fake, generation, (uint64_t[]){fake_code(type), __VA_ARGS__},                         \
             sizeof((uint64_t[]){0, __VA_ARGS__}))

static inline uint64_t fake_new(struct fake *fake, size_t generation, const uint64_t *words,
                                size_t bytes)
{
    uint64_t address = fake->free[generation];

    memcpy(fake_at(fake, address), words, bytes);
    fake->free[generation] += bytes;
    return address;
}

static inline uint64_t fake_stack(struct fake *fake, size_t generation, uint64_t id)
{
    uint64_t frame = fake_code(GHC_RET_SMALL), at = fake->free[generation];
    uint64_t below = FAKE_NEW(fake, generation, GHC_STACK, 5, at + 24 + 16 * (2 - id % 3), frame, 0,
                              frame, 0, fake_code(GHC_STOP_FRAME));

    at = fake->free[generation];
    return FAKE_NEW(fake, generation, GHC_STACK, 4, at + 24, frame, 0,
                    fake_code(GHC_UNDERFLOW_FRAME), below);
}

static inline void fake_add_thread(struct fake *fake, size_t generation, uint64_t id,
                                   const uint64_t *mvars)
{
    uint64_t why = GHC_NOT_BLOCKED, subject = FAKE_END, record = FAKE_END, text = 0;
    uint64_t *head = &fake_generation(fake, generation)->threads;
    uint64_t length = snprintf((char *)&text, sizeof(text), "%u", (unsigned)id % 100000);
    uint64_t label = FAKE_NEW(fake, generation, GHC_ARR_WORDS, length, text);
    uint64_t stack = fake_stack(fake, generation, id), link = FAKE_END;

    if (fake_state(id) == HEAP_MVAR) {
        why = GHC_ON_MVAR;
        link = subject = mvars[id % FAKE_MVARS];
    } else if (fake_state(id) == HEAP_STM) {
        uint64_t tvar = FAKE_NEW(fake, generation, GHC_TVAR, 0);
        uint64_t chunk = FAKE_NEW(fake, generation, GHC_TREC_CHUNK, FAKE_END, 1, tvar);

        why = GHC_ON_STM;
        record = FAKE_NEW(fake, generation, GHC_TSO - 1, 0, chunk);
    } else if (fake_state(id) == HEAP_BLACKHOLE) {
        /* The owner is the thread itself, which follows the hole and the message. */
        uint64_t hole = FAKE_NEW(fake, generation, GHC_BLACKHOLE, fake->free[generation] + 48);

        why = GHC_ON_BLACK_HOLE;
        subject = FAKE_NEW(fake, generation, GHC_TSO - 1, 0, 0, hole);
    }
    *head = FAKE_NEW(fake, generation, GHC_TSO, link, *head, stack, 1, why, subject, id, 0, 0,
                     FAKE_CAPABILITY, record, label, FAKE_END, FAKE_END, 0, 0);
}

/* The young generation has the first quarter of the heap, and the old one the second half. */
static inline void fake_fill(struct fake *fake, size_t generation, size_t from_id, size_t to_id)
{
    size_t turn = fake_generation(fake, generation)->collections % 2;
    uint64_t start = FAKE_HEAP + (generation ? 2 + turn : 1) * FAKE_SPACE_BYTES;

    if (from_id == 1 || !generation) {
        memset(fake_at(fake, FAKE_HEAP + (generation ? 2 : 1) * FAKE_SPACE_BYTES), 0x55,
               (generation + 1) * FAKE_SPACE_BYTES);
        fake_generation(fake, generation)->threads = FAKE_END;
        fake->free[generation] = start + 8 * (fake_generation(fake, 0)->collections % 2);
        fake->free[generation] += generation ? 64 : 0;
    }

    uint64_t first = FAKE_HEAP + (2 + fake_generation(fake, 1)->collections % 2) * FAKE_SPACE_BYTES;
    const uint64_t mvars[FAKE_MVARS] = {first, first + 16, first + 32};

    for (size_t id = from_id; id <= to_id; id++)
        fake_add_thread(fake, generation, id, mvars);
}

/* Each collection promotes the young threads, and as many are then born as it is told. */
static inline void fake_collect(struct fake *fake, bool major, size_t births)
{
    fake_generation(fake, major)->collections++;
    fake_fill(fake, 1, major ? 1 : fake->old_count + 1, fake->thread_count);
    fake->old_count = fake->thread_count;
    fake->thread_count += births;
    fake_fill(fake, 0, fake->old_count + 1, fake->thread_count);
}

/* There is room for 800 threads, of which at least one must be old. */
static inline void fake_init(struct fake *fake, size_t old_count, size_t young_count)
{
    memset(fake, 0, sizeof(*fake));
    for (uint32_t type = 1; type <= GHC_LAST_CLOSURE; type++)
        *((struct ghc_info *)fake_at(fake, fake_code(type)) - 1) =
            (struct ghc_info){.layout = type != GHC_STOP_FRAME, .type = type};
    *fake_at(fake, FAKE_END) = fake_code(GHC_CONSTR_NOCAF);
    *fake_at(fake, FAKE_CAPABILITY) = fake_code(GHC_BLACKHOLE);
    for (size_t i = 0; i < 2; i++) {
        *fake_generation(fake, i) = (struct ghc_generation){
            .number = i, .blocks = 1, .next = FAKE_GENERATIONS + GHC_THREADED_GENERATION_BYTES};
        fake_tail(fake, i)->old_threads = FAKE_END;
    }
    for (uint64_t at = GHC_FIRST_BLOCK * GHC_BLOCK; at < FAKE_HEAP_BYTES; at += GHC_BLOCK) {
        size_t number = at >= 2 * FAKE_SPACE_BYTES;

        *(struct ghc_block *)fake_at(fake, ghc_block_of(FAKE_HEAP + at)) = (struct ghc_block){
            .start = FAKE_HEAP + at,
            .generation = FAKE_GENERATIONS + number * GHC_THREADED_GENERATION_BYTES,
            .generation_number = number};
    }
    fake->thread_count = old_count;
    fake->waits_max = 1000;
    fake_collect(fake, true, young_count);
}

static inline int fake_read_pages(void *context, uint64_t address, size_t count, void *into)
{
    struct fake *fake = context;
    int error = fake->before_read ? fake->before_read(fake, address) : 0;

    fake->reads++;
    if (error)
        return error;
    if (!fake_at(fake, address) || !fake_at(fake, address + count * HEAP_PAGE - 1))
        return -EFAULT;
    memcpy(into, fake_at(fake, address), count * HEAP_PAGE);
    return 0;
}

static inline bool fake_is_eventfd(void *context, uint32_t descriptor)
{
    (void)context;
    return descriptor % 2;
}

static inline bool fake_wait(void *context)
{
    struct fake *fake = context;

    return ++fake->waits < fake->waits_max;
}

static inline int fake_survey(void *context, struct heap_extent *extent)
{
    (void)context;
    *extent =
        (struct heap_extent){FAKE_HEAP + FAKE_HEAP_BYTES, FAKE_HEAP_BYTES + FAKE_STATIC_BYTES};
    return 0;
}

static inline bool fake_is_code(void *context, uint64_t address)
{
    (void)context;
    return address >= FAKE_STATIC && address < FAKE_END;
}

static inline int fake_page_states(void *context, uint64_t address, enum heap_page_state *states)
{
    (void)context;
    (void)address;
    for (size_t i = 0; i < GHC_MEGABLOCK / HEAP_PAGE; i++)
        states[i] = HEAP_PAGE_RESIDENT;
    return 0;
}

static inline struct heap_source fake_source(struct fake *fake)
{
    return (struct heap_source){fake_read_pages, fake_is_eventfd,
                                fake_wait,       fake,
                                FAKE_HEAP,       FAKE_HEAP + FAKE_HEAP_BYTES,
                                fake_survey,     fake_is_code,
                                fake_page_states};
}
