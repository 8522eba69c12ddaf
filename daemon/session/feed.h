/* Feeding a session's model: its ring, and the totals of threads that send no record. */
#pragma once

#include "session/session.h"

#define RING_BYTES_FIRST (2 * 1024 * 1024)
#define RING_BYTES_GROWN (16 * 1024 * 1024)
/* Past this, rings do not grow and new ones have RING_BYTES_MIN. */
#define RING_BYTES_TOTAL (256 * 1024 * 1024)

size_t feed_first_ring_bytes(const struct manager *manager);

/* On a worker thread: makes a ring and has BPF write to it from now on. */
int feed_install_ring(const struct session *session, size_t bytes, struct ring **ring);

/* Reads from `ring`, or from none, and frees the one before. */
void feed_use_ring(struct session *session, struct ring *ring);

/* Tells the model what can be measured in the present program. */
void feed_plan(struct session *session, const uint64_t marker_cost_ns[THREAD_KIND_COUNT]);

/* Notes what the process and its threads have used before tracing began. */
void feed_begin(struct session *session);

/* After a gap, in which threads came to and left their CPUs unseen. */
void feed_restart(struct session *session);

/* Fetches the labels that GHC's runtime keeps outside its threads. */
void feed_old_labels(struct session *session);

void feed_ring_filled(struct session *session);
void feed_grow(struct session *session);
void feed_while_growing(struct session *session);

/* Reads what can be read without waiting. */
void feed_catch_up(struct session *session);

/* Brings the model up to now: every record written so far, and every thread's totals. */
void feed_settle(struct session *session);

/* The same for a program that has gone, whose open windows will never close. */
void feed_end_program(struct session *session);

/* CPU time of the whole process, from its start. */
uint64_t feed_process_cpu_ns(const struct session *session);
