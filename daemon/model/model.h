/* From one process's records to its figures. No I/O and no clock, so it tests without root. */
#pragma once

#include "model/state.h"

struct model *model_new(const struct spellings *spellings);
void model_free(struct model *model);

/* A tally gets every window that closes from now until it is removed, which frees it. */
struct tally *model_add_tally(struct model *model);
void model_remove_tally(struct model *model, struct tally *tally);

/* Takes one record, aligned to 8 bytes. Returns false if it is malformed. */
bool model_record(struct model *model, const void *data, size_t bytes);

/*
 * Says whether markers were lost among the records that follow. A thread's own records show its
 * losses; this keeps windows that close on another thread from pairing across one.
 */
void model_expect_losses(struct model *model, bool losing);

/* Brings a live thread's totals up to date. With `baseline`, what it used so far is not counted. */
void model_thread_usage(struct model *model, struct thread_key key,
                        const struct thread_usage *usage, bool baseline);

/* For a thread whose record of its end was lost. Its other records must have been taken. */
void model_thread_ended(struct model *model, struct thread_key key);

/* A weak label, such as the OS's name of a thread, never replaces a proper one. */
void model_thread_label(struct model *model, struct thread_key key, const char *label, bool weak);

/* Calls `visit` for each window that is open on that thread, outermost first. */
void model_open_windows(struct model *model, struct thread_key key,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context);

/* The same for the windows of other threads that it works for. */
void model_served_windows(struct model *model, struct thread_key key,
                          void (*visit)(void *context, const struct window_view *window),
                          void *context);

/*
 * For a pause in the tracing. Open windows are cut, and the totals of a runtime's threads start
 * again from 0. Those that end unseen are forgotten once there are more than MODEL_IDLE_KEPT.
 */
void model_pause(struct model *model);

/* For when requests are no longer followed, so that no end will come for the open ones. */
void model_cut_requests(struct model *model);

/* Gives up on every open window, and ends the runtime's threads. For exec and the process's end. */
void model_end_program(struct model *model);
