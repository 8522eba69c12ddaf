/* The inside of a profile, for the formats to read. Every text in it has been through text_escape,
 * so it is valid UTF-8 without controls. Equal texts of frames have equal addresses. */
#pragma once

#include "profile/profile.h"
#include "profile/set.h"

struct amount {
    uint64_t samples, weight;
};

struct function {
    const char *name;
    const char *object; /* or NULL */
    uint64_t kind;      /* an enum frame_kind, widened so that the key has no padding */
};

/* A line of a function. */
struct location {
    const char *source; /* or NULL */
    uint32_t function;
    uint32_t line;
};

/* A stack is known by its innermost node. A node's caller has a lower index than it has. */
struct node {
    uint32_t caller; /* SET_NONE in the outermost */
    uint32_t location;
};

struct thread {
    uint64_t id;
    int pid;
    uint32_t haskell;
    char *label; /* or NULL */
    struct amount amount;
};

/* The thread that stands for those past PROFILE_THREADS_MAX. */
#define OTHER_THREADS 0

struct entry {
    uint32_t thread, stack;
    struct amount amount;
};

struct profile {
    struct text *texts;
    struct set functions, locations, nodes, threads, entries;
    struct amount amount;
    uint32_t nodes_max, entries_max; /* variable so that tests can reach them */
    bool frames_full, stacks_full;
};

static inline const struct function *function_at(const struct profile *profile, uint32_t index)
{
    return (const struct function *)profile->functions.records + index;
}

static inline const struct location *location_at(const struct profile *profile, uint32_t index)
{
    return (const struct location *)profile->locations.records + index;
}

static inline const struct node *node_at(const struct profile *profile, uint32_t index)
{
    return (const struct node *)profile->nodes.records + index;
}

static inline const struct thread *thread_at(const struct profile *profile, uint32_t index)
{
    return (const struct thread *)profile->threads.records + index;
}

static inline const struct entry *entry_at(const struct profile *profile, uint32_t index)
{
    return (const struct entry *)profile->entries.records + index;
}

static inline uint32_t node_function(const struct profile *profile, uint32_t node)
{
    return location_at(profile, node_at(profile, node)->location)->function;
}

static inline void amount_add(struct amount *sum, struct amount more)
{
    sum->samples += more.samples;
    sum->weight += more.weight;
}

static inline bool amount_any(struct amount amount)
{
    return amount.samples || amount.weight;
}

/* For qsort: the larger first. */
static inline int descending(uint64_t left, uint64_t right)
{
    return (left < right) - (left > right);
}

/* By node: what all threads spent with exactly that stack. The caller frees. */
struct amount *profile_by_stack(const struct profile *profile);

/* The indexes of the threads that have samples, the heaviest first, then SET_NONE. The caller
 * frees. */
uint32_t *profile_by_thread(const struct profile *profile);
