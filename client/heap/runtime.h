/* Which runtime a heap belongs to, and what its collector is doing, told from memory alone. */
#pragma once

#include "heap/reader.h"

#define HEAP_GENERATIONS_MAX 16

/* Those of the runtime's options that the size and the age of its objects depend on. */
struct heap_flags {
    bool known, nonmoving;
    double old_factor; /* -F */
    uint64_t old_min_blocks;
    size_t dense_classes;
};

struct heap_runtime {
    uint64_t generations; /* the address of the youngest */
    size_t generation_count, generation_bytes;
    struct ghc_way way;      /* whole only after heap_runtime_learn */
    struct heap_flags flags; /* only after heap_objects_prepare */
};

/* The collector's state at one moment. */
struct heap_moment {
    struct {
        uint64_t threads; /* the head of its list; new ones are put in front */
        uint64_t epoch;   /* how many collections have included it */
        bool collecting;
    } generations[HEAP_GENERATIONS_MAX];
    bool may_be_nonmoving;
};

/* Finds the generations through the first block descriptor that leads to them. */
bool heap_runtime_find(struct heap_reader *reader, struct heap_runtime *runtime);

/* Tells the layout of closures and threads from one thread. */
bool heap_runtime_learn(struct heap_reader *reader, struct heap_runtime *runtime, uint64_t tso);

/* Reads afresh, and what is read afterwards is no older. */
bool heap_moment_read(struct heap_reader *reader, const struct heap_runtime *runtime,
                      struct heap_moment *moment);

/* Whether all that is in a generation, or in an older one, stayed in place between two moments. */
bool heap_stood_still(const struct heap_moment *from, const struct heap_moment *to,
                      size_t generation);

/* The address of a generation's struct ghc_generation_tail. */
static inline uint64_t heap_generation_tail(const struct heap_runtime *runtime, size_t generation)
{
    return runtime->generations + (generation + 1) * runtime->generation_bytes -
           sizeof(struct ghc_generation_tail);
}

/* The youngest generation that counts as old. With +RTS -G1 it is the only one. */
static inline size_t heap_first_old(const struct heap_runtime *runtime)
{
    return runtime->generation_count > 1;
}

/* Whether this is the static closure that ends the runtime's lists. */
bool heap_is_list_end(struct heap_reader *reader, uint64_t closure);
