/* Takes one process's stack samples, and counts those of threads that wait. */
#pragma once

#include <perfd/state.h>

#include "lib/writer.h"
#include "model/model.h"

/* What does not fit is counted as lost. */
#define SAMPLES_QUEUE_BYTES (32 << 20) /* of all the processes of a profile */
/* Threads that wait at once, of each kind. BPF itself counts the waits of any more as lost. */
#define SAMPLES_BLOCKED_MAX THREAD_TABLE_MAX
#define SAMPLES_BLOCKED_BYTES (32 << 20)

struct samples;

/* `queued_bytes` is shared by the processes of a profile. It and `model` must outlive the result.
 */
struct samples *samples_new(struct model *model, uint32_t sampler, uint64_t interval_ns,
                            size_t *queued_bytes);
void samples_free(struct samples *samples);

/* Stacks that are taken while the process is not dumpable then count as lost. */
void samples_withhold_private(struct samples *samples);

/* An observer's two calls. */
void samples_record(struct samples *samples, const struct record *record, size_t bytes);
void samples_window_closed(struct samples *samples, const struct window_view *window,
                           const struct measurement *measured);

/* A blocked Haskell thread gets a sample for each tick between these two times at which it waits.
 * A new start forgets the waits under way, and with a start of 0 none are counted.
 */
void samples_count_blocks(struct samples *samples, uint64_t from_ns);
void samples_stop_at(struct samples *samples, uint64_t until_ns);

/* Ends the wait of one Haskell thread, if that is the one that began at `start_ns`; or of all. */
void samples_end_block(struct samples *samples, uint64_t id, uint64_t start_ns, uint64_t end_ns,
                       uint64_t meter /* 0 if as it began */);
void samples_end_blocks(struct samples *samples);

/*
 * Between these two, perfctl is told what it needs to count the waits that began before. The first
 * does nothing if that is so already, or if no waits are counted.
 */
void samples_watch_earlier(struct samples *samples, uint64_t from_ns);
void samples_end_earlier(struct samples *samples, uint64_t end_ns);

/* Writes the fields "samples", "earlier" and "closed", and empties the queue. */
void samples_take(struct samples *samples, struct writer *out);

uint64_t samples_lost(const struct samples *samples);
