/* The samples of one process that perfctl has yet to fetch, as JSON, with thread and windows. */
#pragma once

#include <perfd/samples.h>

#include "lib/writer.h"
#include "model/model.h"

#define SAMPLES_WINDOWS_MAX 64 /* of one sample: the outermost of each tag */

struct sample_queue {
    struct model *model;
    uint64_t interval_ns;
    struct writer samples, earlier;
    struct writer closed;
    struct named_window *windows;
};

/* A Haskell thread that waits. */
struct sample_block {
    uint64_t id;
    uint64_t values[BLOCK_VALUES];
    uint64_t written_ns; /* how far its samples are in the queue */
    size_t bytes;
    UT_hash_handle hh;
    char stack[];
};

void sample_queue_clear(struct sample_queue *queue);

void sample_queue_stack(struct sample_queue *queue, const struct stack_record *stack);
void sample_queue_block(struct sample_queue *queue, const struct sample_block *block,
                        uint64_t end_ns, uint64_t ticks);

/* Repeats an OS thread's last sample. `left` is a window that it is no longer in, or 0. */
void sample_queue_again(struct sample_queue *queue, uint64_t tid, uint64_t time_ns, uint64_t count,
                        uint64_t left);

/* News for model/earlier_waits.h, of that Haskell thread or, with null, of all. */
void sample_queue_earlier(struct sample_queue *queue, const char *news, uint64_t time_ns,
                          const uint64_t *id);

/* Only if a sample has named the window. `measured` is null if it was given up on. */
void sample_queue_closed(struct sample_queue *queue, const struct window_view *window,
                         const struct measurement *measured);

/* Writes the fields "samples" and "closed", and empties the queue. */
void sample_queue_take(struct sample_queue *queue, struct writer *out);
