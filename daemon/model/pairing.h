/* Pairs a thread's markers into windows: nested, recursive or overlapping. */
#pragma once

#include "model/grammar.h"
#include "model/state.h"

/* Past these, the oldest window is evicted; in a thread, the oldest of the same tag first. */
#define THREAD_WINDOWS_MAX 4096
#define PROCESS_WINDOWS_MAX 65536
/* For so long after a pause or a loss, an end with no start is of a window that began in it. */
#define GAP_REACH_NS (60 * 1000000000ULL)

/* `meters` holds `meter_count` of the thread's meters at the marker. */
struct window *pairing_start(struct model *model, struct thread *thread,
                             const struct marker *marker, const uint64_t *meters,
                             size_t meter_count);
void pairing_end(struct model *model, struct thread *thread, const struct marker *marker,
                 const uint64_t *meters, size_t meter_count);

/* These three are for requests, whose windows no marker names. */
void pairing_close(struct model *model, struct window *window, const uint64_t *meters,
                   size_t meter_count);
void pairing_give_up(struct model *model, struct window *window, enum window_fate fate);
/* Takes the window from its thread, which leaves it only its wall time. */
void pairing_detach(struct model *model, struct window *window);

/* Gives up on the window that `marker` would close, if there is one. */
void pairing_abandon(struct model *model, struct thread *thread, const struct marker *marker,
                     enum window_fate fate);

void pairing_visit(const struct thread *thread,
                   void (*visit)(void *context, const struct window_view *window), void *context);

/* Counts the thread's open windows as broken. */
void pairing_break(struct model *model, struct thread *thread);

/* Says that starts may have gone unseen, and what becomes of their windows. */
void pairing_note_gap(struct model *model, enum window_fate fate);

/* Gives up on a thread's windows as it ends. Another thread may still close the numbered ones. */
void pairing_end_thread(struct model *model, struct thread *thread);

/* Counts all open windows as cut. */
void pairing_cut(struct model *model);

/* Gives up on all windows, and frees what pairing holds. */
void pairing_clear(struct model *model);
