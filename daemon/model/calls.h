/*
 * Windows from the hits of --func and --usdt. Such a hit has no text; its stack pointer tells which
 * call it belongs to, and which calls were left by an exception or longjmp.
 */
#pragma once

#include <perfd/sites.h>

#include "model/state.h"

#define CALLS_GENERATIONS 8      /* of probes whose records can still be read */
#define CALLS_THREAD_MAX 8192    /* open calls; past it the older half are given up on */
#define CALLS_PROCESS_MAX 262144 /* likewise, for the room that all threads have for them */
/* Added to a function's tag, the point that counts its windows that a tail call cut short. */
#define CALLS_LEFT_SUFFIX " (left by a tail call)"

/* What one generation's sites mean. */
struct call_table {
    uint32_t generation;
    const struct call_site *sites;
    size_t site_count;
    char *const *names; /* a site's name 1 is the first */
    size_t name_count;
};

/* Copies the table. Call it before that generation's first record. */
void calls_add_table(struct model *model, const struct call_table *table);

/* What a site means, or null if it is unknown. `*name` is that of its windows, or null. */
const struct call_site *calls_describe(const struct model *model, uint32_t generation, size_t index,
                                       const char **name);

/* Returns false if the site is unknown. */
bool calls_take(struct model *model, struct thread *thread, const struct call_hit *hit,
                const uint64_t *meters, size_t meter_count);

/* For when the thread's windows have been given up on. */
void calls_forget(struct model *model, struct thread *thread);

void calls_clear(struct model *model);
