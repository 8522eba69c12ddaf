/* Stack samples, added up by thread and stack. The formats in formats.h write it out. */
#pragma once

#include "profile/set.h"
#include "report/types.h"
#include "stacks/frame.h"

/* Past these, samples keep their weight under one frame or thread that says so. */
#define PROFILE_FRAMES_MAX 262144
#define PROFILE_STACK_NODES_MAX 4194304
#define PROFILE_THREADS_MAX 4096
#define PROFILE_ENTRIES_MAX 4194304 /* pairs of a thread and a stack */
/* A longer name or path is cut to this many bytes, and ends in "...". */
#define PROFILE_TEXT_MAX 4096

enum profile_unit {
    PROFILE_COUNT,
    PROFILE_NANOSECONDS,
    PROFILE_BYTES,
};

/* What was measured. It belongs to the caller. */
struct profile_info {
    const char *subject;    /* such as "shop (pid 4242)" */
    const char *measure;    /* "cpu", "wall", "alloc", or a counter's name */
    enum profile_unit unit; /* of the weights */
    int64_t interval_ns;    /* between samples */
    int64_t start_unix_ns;
    int64_t duration_ns;
    double coverage;        /* the share of that time in which samples were taken */
    uint64_t lost;          /* samples that never arrived */
    uint64_t filtered;      /* samples that the options left out */
    bool only_rts_filtered; /* no filter was given, so those are of GHC's own threads */
    struct strings notes;   /* sentences that qualify it */
};

struct profile_thread {
    int pid;
    bool haskell;
    uint64_t id;
    const char *label; /* or NULL */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* These two copy what they are given, and return a number that stands for it. The frames come
 * innermost first. A thread gets a number for each label that it has had. */
uint32_t profile_stack(struct profile *profile, const struct frame *frames, size_t count);
uint32_t profile_thread(struct profile *profile, const struct profile_thread *thread);

/* `weight` is that of all `samples` together. */
void profile_add(struct profile *profile, uint32_t thread, uint32_t stack, uint64_t samples,
                 uint64_t weight);

/* Multiplies the weights of one process's threads. */
void profile_scale(struct profile *profile, int pid, double factor);

/* The rest is for the formats to read. Every text in it has been through text_escape, so it is
 * valid UTF-8 without controls. Equal texts have equal addresses. */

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
    const char *label; /* or NULL */
    struct amount amount;
};

/* The thread that stands for those past PROFILE_THREADS_MAX. */
#define OTHER_THREADS 0
#define OTHER_THREADS_PID (-1)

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
