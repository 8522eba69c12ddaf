/*
 * Haskell threads that blocked before perfd watched have sent no stack. perfctl finds them in the
 * heap, and learns from here how long each went on waiting. See EarlierWait in io.perfd.varlink.
 */
#pragma once

#include "model/sample_queue.h"

/* Of all that a profile has queued. It is above SAMPLES_QUEUE_BYTES, so samples are lost first. */
#define EARLIER_QUEUE_BYTES (64 << 20)

/* All zeroes but for the first two. */
struct earlier_waits {
    struct sample_queue *queue;
    const size_t *queued_bytes; /* of the whole profile, which can lag behind `queue` */
    bool watching;
    unsigned takes_left;         /* until perfctl has read the heap */
    struct known_thread *listed; /* as having run or blocked, meanwhile */
};

void earlier_waits_clear(struct earlier_waits *waits);

/* From `time_ns` on, every Haskell thread that starts to run is reported to earlier_waits_ran. */
void earlier_waits_begin(struct earlier_waits *waits, uint64_t time_ns);

/* The rest do nothing unless it has begun. After `time_ns` a thread may have run unseen. */
void earlier_waits_end(struct earlier_waits *waits, uint64_t time_ns);

/* For a thread that goes on from a wait whose start was not seen. */
void earlier_waits_ran(struct earlier_waits *waits, uint64_t id, uint64_t time_ns);

/* For a wait whose start was seen, and which perfctl must not count again. */
void earlier_waits_blocked(struct earlier_waits *waits, uint64_t id, uint64_t time_ns);

/* For a thread that is about to leave a window, and may be waiting. */
void earlier_waits_split(struct earlier_waits *waits, uint64_t id, uint64_t time_ns);

/* As the queue is taken. */
void earlier_waits_taken(struct earlier_waits *waits);
