/* Feeding a session's model from its ring. */
#pragma once

#include "session/session.h"

#define RING_BYTES_FIRST (2 * 1024 * 1024)
#define RING_BYTES_GROWN (16 * 1024 * 1024)
/* Past this, rings do not grow and new ones have RING_BYTES_MIN. */
#define RING_BYTES_TOTAL (256 * 1024 * 1024)

size_t feed_first_ring_bytes(const struct manager *manager);

/* On a worker thread: makes a ring and has BPF write to it from now on. */
int feed_install_ring(const struct session *session, size_t bytes, struct ring **result);

/* Reads from `ring`, or from none, and frees the one before. */
void feed_use_ring(struct session *session, struct ring *ring);

/* Tells the model what can be measured in the present program. */
void feed_plan(struct session *session, const uint64_t marker_cost_ns[THREAD_KIND_COUNT]);

void feed_ring_filled(struct session *session);
void feed_grow(struct session *session);
void feed_while_growing(struct session *session);

/* Reads for a short turn. If records remain, the event loop comes back for them. */
void feed_catch_up(struct session *session);

/* That, and every thread's totals. A waiter's records have been read before it is ready. */
void feed_settle(struct session *session);

/* These read all that has been written, however long it takes. */
void feed_drain_all(struct session *session);
void feed_finish(struct session *session); /* with every thread's totals */

/* The same for a program that has gone, whose open windows will never close. */
void feed_end_program(struct session *session);
