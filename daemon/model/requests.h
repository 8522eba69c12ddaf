/*
 * Makes windows of HTTP requests. A request has its reader's meters only if that thread serves no
 * other meanwhile, and writes the response itself. Any other is *shared*: its window leaves the
 * thread, and has only its wall time.
 */
#pragma once

#include <perfd/http.h>

#include "model/grammar.h"
#include "model/state.h"

/* The tag of an open request whose route has no row. Its status decides whether it gets one. */
#define TAG_NEW_ROUTES "(new routes)"

/*
 * An OS thread that has handed a request over, or finished another's, runs tasks that move between
 * threads, as Go's do. One of those can come back unseen, so for this long its requests are shared.
 */
#define REQUESTS_MOVING_NS (60 * 1000000000ULL)

/* `text_bytes` are those of `begin->text`, without a NUL. The meters are as for pairing_start. */
void requests_begin(struct model *model, struct thread *thread, const struct http_begin *begin,
                    size_t text_bytes, const uint64_t *meters, size_t meter_count);
void requests_answer(struct model *model, struct thread *thread, const struct http_end *end,
                     const uint64_t *meters, size_t meter_count);

/* For an end with any other outcome. */
void requests_give_up(struct model *model, const struct http_end *end);

/* Whether a start would count a request that has a window already. If so, its end is ignored. */
bool requests_absorb(struct thread *thread, const struct marker *marker);

/* Another thread may yet answer those that it has read. */
void requests_end_thread(struct model *model, struct thread *thread);

/* After a loss, gives up on the shared ones. The loss of their ends would show on no thread. */
void requests_break_shared(struct model *model);

/* Counts all as cut. */
void requests_cut(struct model *model);
