/* What model.c, which keeps the threads, offers to the code that reads records. */
#pragma once

#include "model/model.h"

/* Adds the thread if it is new. Null past MODEL_THREADS_MAX. */
struct thread *model_get_thread(struct model *model, struct thread_key key);

/* For news that can be older than a thread's end, and must not revive it. */
struct thread *model_get_live_thread(struct model *model, struct thread_key key);

/* Frees the thread. */
void model_end_thread(struct model *model, struct thread *thread);

/* `thread` may be null. `weak` is as for model_thread_label. */
void model_set_label(struct model *model, struct thread *thread, const char *text, size_t bytes,
                     bool weak);

void model_set_usage(struct model *model, struct thread *thread, const struct thread_usage *usage);
