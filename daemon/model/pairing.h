/* Pairs a thread's markers into windows: nested, recursive or overlapping. */
#pragma once

#include "model/grammar.h"
#include "model/model.h"

/* Past these, the oldest window is given up on; in a thread, the oldest of the same tag first. */
#define THREAD_WINDOWS_MAX 4096
#define PROCESS_WINDOWS_MAX 65536

/* `meters` holds `meter_count` of the thread's meters at the marker. */
void pairing_start(struct model *model, struct thread *thread, const struct marker *marker,
                   const uint64_t *meters, size_t meter_count);
void pairing_end(struct model *model, struct thread *thread, const struct marker *marker,
                 const uint64_t *meters, size_t meter_count);

/* Counts as unclosed the window that `marker` would close, if there is one. */
void pairing_abandon(struct model *model, struct thread *thread, const struct marker *marker);

void pairing_visit(const struct thread *thread,
                   void (*visit)(void *context, const struct window_view *window), void *context);

/* Counts the thread's open windows as unclosed. */
void pairing_give_up(struct model *model, struct thread *thread);

/* The same as a thread ends, but another thread may still close its numbered windows. */
void pairing_end_thread(struct model *model, struct thread *thread);

/* Counts all open windows as cut. */
void pairing_cut(struct model *model);

/* Gives up on all windows, and frees what pairing holds. */
void pairing_clear(struct model *model);
