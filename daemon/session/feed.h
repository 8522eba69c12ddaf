/* Feeds a session's model from its ring, and replaces a ring that is too small. */
#pragma once

#include "kernel/ring.h"
#include "session/tracee.h"

#define RING_BYTES_FIRST (2 * 1024 * 1024)
#define RING_BYTES_GROWN (16 * 1024 * 1024)

struct feed {
    struct job growing;
    struct tracee *tracee;
    struct ring *ring;       /* null until there is something to measure */
    struct ring *grown_ring; /* the job's until `grown`; takes over once the old one is read */
    bool grown;
    sd_event_source *turn_timer; /* fires when it is time to read on */
    uint64_t last_fill_ns;
    uint64_t lost_seen;
};

/* On a worker thread: makes a ring, as large as the budget allows, and has BPF write to it. */
int feed_install_first_ring(const struct tracee *tracee, struct ring **result);

/* Reads from `ring`, or from none, and frees the one before. */
void feed_use_ring(struct feed *feed, struct ring *ring);

/* The position after the records so far, and the one up to which they have been read. */
uint64_t feed_end(const struct feed *feed);
uint64_t feed_position(const struct feed *feed);

/* Reads for a short turn. If records remain, returns false, and another turn will come. */
bool feed_read(struct feed *feed);

/* BPF has said that the ring fills up. */
void feed_note_fill(struct feed *feed);

/* JOB_GROW. It goes on with feed_finish_growing, which returns whether the job is done. */
void feed_grow(struct feed *feed);
bool feed_finish_growing(struct feed *feed);
