#include "session/feed.h"

#include <errno.h>

#include "lib/budget.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/timer.h"

/* BPF wakes perfd when a ring is this full. */
#define WAKE_DIVISOR 8
/* A ring that reaches that mark again so soon would not last through a stall of perfd. */
#define REFILL_NS (50 * NS_PER_MS)
/* One ring is read for this long, and then the other rings and the clients have their turn. */
#define TURN_NS (2 * NS_PER_MS)
#define RECORDS_PER_CLOCK_READ 64
/* For a writer that was preempted in the middle of a record. */
#define WRITER_WAIT_US 200

static int install_ring(const struct tracee *tracee, size_t bytes, enum budget_share share,
                        struct ring **result)
{
    struct ring *ring = NULL;
    int error = budget_take(bytes, share);

    if (error)
        return error;
    error = ring_open(ring_create_map(bytes), bytes, &ring);
    if (!error)
        error = kernel_set_map(tracee->manager->kernel, tracee->slot, SLOT_RINGS, ring_fd(ring));
    if (error) {
        ring_free(ring);
        budget_return(bytes);
    } else {
        *result = ring;
    }
    return error;
}

int feed_install_first_ring(const struct tracee *tracee, struct ring **result)
{
    int error = install_ring(tracee, RING_BYTES_FIRST, BUDGET_HALF, result);

    return error == -EDQUOT ? install_ring(tracee, RING_BYTES_MIN, BUDGET_WHOLE, result) : error;
}

void feed_use_ring(struct feed *feed, struct ring *ring)
{
    if (feed->ring)
        budget_return(ring_bytes(feed->ring));
    ring_free(feed->ring);
    feed->ring = ring;
    if (ring)
        feed->tracee->state->wake_bytes = ring_bytes(ring) / WAKE_DIVISOR;
}

/* Reads up to `end`, or until `deadline_ns`. Returns whether it got there. */
static bool drain(struct feed *feed, uint64_t end, uint64_t deadline_ns)
{
    uint64_t lost = __atomic_load_n(&feed->tracee->state->lost_markers, __ATOMIC_ACQUIRE);
    const void *record;
    size_t bytes;

    model_expect_losses(feed->tracee->model, lost != feed->lost_seen);
    for (unsigned count = 1; (record = ring_next(feed->ring, end, &bytes)); count++) {
        if (!model_record(feed->tracee->model, record, bytes))
            log_error("process %d: ignored a malformed record of %zu bytes", feed->tracee->pid,
                      bytes);
        if (count % RECORDS_PER_CLOCK_READ == 0 && clock_now_ns() > deadline_ns)
            return false;
    }
    if (ring_unread(feed->ring, end))
        return false;
    /* The records that follow a loss may be in the new ring. */
    if (feed->tracee->life.job != JOB_GROW)
        feed->lost_seen = lost;
    return true;
}

uint64_t feed_end(const struct feed *feed)
{
    return feed->ring ? ring_end(feed->ring) : 0;
}

uint64_t feed_position(const struct feed *feed)
{
    uint64_t end = feed_end(feed);

    return feed->ring ? end - ring_unread(feed->ring, end) : 0;
}

bool feed_read(struct feed *feed)
{
    uint64_t deadline_ns = clock_now_ns() + TURN_NS;

    if (drain(feed, ring_end(feed->ring), deadline_ns))
        return true;
    /* Out of time, or at a record whose writer was preempted. */
    timer_start(feed->turn_timer, clock_now_ns() > deadline_ns ? 0 : WRITER_WAIT_US);
    return false;
}

void feed_note_fill(struct feed *feed)
{
    uint64_t now_ns = clock_now_ns();
    size_t bytes, unread;

    if (!feed->ring)
        return;
    bytes = ring_bytes(feed->ring);
    unread = ring_unread(feed->ring, ring_end(feed->ring));
    if (unread < bytes / WAKE_DIVISOR)
        return;
    if ((now_ns - feed->last_fill_ns < REFILL_NS || unread > bytes / 2) &&
        bytes < RING_BYTES_GROWN && budget_has_room(RING_BYTES_GROWN, BUDGET_HALF))
        tracee_report(feed->tracee, LIFE_RING_PRESSED);
    feed->last_fill_ns = now_ns;
}

static void run_growing(struct job *job)
{
    struct feed *feed = (struct feed *)job;

    install_ring(feed->tracee, RING_BYTES_GROWN, BUDGET_HALF, &feed->grown_ring);
}

static void finish_growing(struct job *job)
{
    struct feed *feed = (struct feed *)job;

    feed->grown = feed->grown_ring != NULL;
    if (feed->grown)
        tracee_wake(feed->tracee);
    else
        tracee_report(feed->tracee, LIFE_JOB_DONE);
}

void feed_grow(struct feed *feed)
{
    feed->growing = (struct job){.run = run_growing, .done = finish_growing};
    pool_submit(feed->tracee->manager->closers, &feed->growing);
}

bool feed_finish_growing(struct feed *feed)
{
    /* Once BPF has moved on, it is the new ring that rings, and it would do so for every record. */
    if (ring_unread(feed->ring, ring_end(feed->ring))) {
        __atomic_fetch_and(&feed->tracee->state->attention, ~ATTENTION_RING, __ATOMIC_ACQ_REL);
        if (!feed_read(feed))
            return false;
    }
    if (!feed->grown)
        return false;
    feed_use_ring(feed, feed->grown_ring);
    feed->grown_ring = NULL;
    feed->grown = false;
    life_change_ring(&feed->tracee->life, feed_end(feed));
    tracee_report(feed->tracee, LIFE_JOB_DONE);
    return true;
}
