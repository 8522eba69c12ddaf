/* Threads for slow work, so that the event loop never waits for a file or for the kernel. */
#pragma once

#include <systemd/sd-event.h>

#define POOL_THREADS_MAX 64

/* Embed it in the work's own structure. Its owner bounds how many are queued. */
struct job {
    void (*run)(struct job *job);  /* on a thread of the pool */
    void (*done)(struct job *job); /* then on the event loop; it may free the job */
    struct job *prev, *next;
};

struct pool;

/* Threads start as they are needed. */
int pool_new(sd_event *loop, unsigned threads_max, struct pool **result);

/* No job may be pending. */
void pool_free(struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);

/* Jobs whose `done` has not returned. */
unsigned pool_pending(const struct pool *pool);
