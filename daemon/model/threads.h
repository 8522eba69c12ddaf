/* The threads of a process, live or just ended, with their labels and totals. */
#pragma once

#include "model/state.h"

/* Null unless it lives. */
struct thread *threads_find(struct model *model, struct thread_key key);

/* Adds the thread if it is new. Null past MODEL_THREADS_MAX. */
struct thread *threads_get(struct model *model, struct thread_key key);

/* For news that can be older than a thread's end, and must not revive it. */
struct thread *threads_get_live(struct model *model, struct thread_key key);

/* The label of a thread that lives or has just ended, or null. */
char *threads_label_of(struct model *model, struct thread_key key);

/* `thread` may be null. `weak` is as for model_thread_label. */
void threads_set_label(struct model *model, struct thread *thread, const char *text, size_t bytes,
                       bool weak);

void threads_set_usage(struct model *model, struct thread *thread,
                       const struct thread_usage *usage);

void threads_forget_wakes(struct model *model, struct thread *thread);

/* Frees a thread that has no open window or call. */
void threads_remove(struct model *model, struct thread *thread);

/* From now on, news of a runtime's thread that has ended is of a new one with that id. */
void threads_reuse_runtime_ids(struct model *model);

void threads_clear(struct model *model);
