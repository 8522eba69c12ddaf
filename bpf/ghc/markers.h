/* The primops that a program calls itself: markers, labels and its allocation counter. */
#pragma once

#include "ghc/forking.h"
#include "ghc/sampling.h"
#include "ghc/slices.h"
#include "ghc/waits.h"
#include "threads.h"

/* For a record that is ready but for its text. perfd can take a literal from the mapped file. */
static __noinline bool output_unread(struct hit *hit, __u64 value_count, __u64 text)
{
    struct os_thread *thread = hit->thread;

    barrier_var(value_count);
    if (value_count > METER_MAX)
        return false;
    *(struct unread_text *)&thread->values[value_count] =
        (struct unread_text){text, thread->record.kind};
    thread->record.kind = RECORD_GHC_UNREAD;
    thread->record.value_count = value_count;
    thread->record.text_bytes = sizeof(struct unread_text);
    return output(hit->process, thread->slot, &thread->record,
                  sizeof(struct record) + 8 * value_count + sizeof(struct unread_text));
}

/* Starts the record of the current thread, with its meters. */
static __always_inline bool ghc_begin_marker(struct hit *hit, struct ghc_thread *thread,
                                             const struct ghc_view *view, enum record_kind kind)
{
    struct process_state *process = hit->process;
    __u32 *marking = marking_pid(hit->task);
    __u64 *values = hit->thread->values;
    bool sliced;

    thread->following.marked = true;
    if (marking && *marking != hit->task->tgid)
        *marking = hit->task->tgid;
    if (!meters_read_inline(hit))
        return false;
    sliced = !ghc_lacks_slices(process);
    if (sliced)
        ghc_slice_join(hit, thread, view);
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_CPU_IN, values, 0, 0);
    ghc_credit_alloc(thread, view->alloc_counter);
    if (sliced) {
        ghc_note_worker(hit, thread);
        ghc_advance(hit, thread);
        ghc_note_progress(hit, thread);
    } else {
        values[METER_TIME] = ghc_unsliced_time(hit);
    }
    for (__u32 i = METER_QUEUE_BASE; i < METER_COUNTERS; i++)
        values[i] = thread->meters[i];
    values[METER_LOST_FORKS] = process->lost_forks;
    if (process->counter_count) {
        for (__u32 i = METER_COUNTERS; i < METER_MAX; i++)
            values[i] = thread->meters[i];
    }
    hit->thread->record =
        (struct record){.kind = kind, .losses = thread->losses + process->gaps, .thread = view->id};
    return true;
}

static __always_inline void on_ghc_marker(struct hit *hit, const struct registers *registers,
                                          enum record_kind kind, __u64 text)
{
    struct process_state *process = hit->process;
    struct ghc_thread *thread = NULL;
    struct ghc_view view = {0};

    if (ghc_read_current(hit, &view, ghc_base(registers)) &&
        ghc_add_open_block(&hit->thread->ghc, &view, ghc_hp(registers)))
        thread = ghc_thread_get(hit, &view);
    else
        __sync_fetch_and_add(&process->gaps, 1);
    if (!thread) {
        __sync_fetch_and_add(&process->lost_markers, 1);
        return;
    }
    if (ghc_begin_marker(hit, thread, &view, kind)) {
        __u32 value_count = marker_value_count(process, METER_COUNTERS);

        if ((kind == RECORD_GHC_MARKER && ghc_output_job(hit, thread, text)) ||
            output_marker(hit, value_count, text) ||
            (!hit->thread->record.text_bytes && output_unread(hit, value_count, text)))
            return;
    }
    thread->losses++;
    __sync_fetch_and_add(&process->lost_markers, 1);
}

static __always_inline void on_ghc_label(struct hit *hit, __u64 tso, __u64 label)
{
    struct ghc_view view = {.tso = tso};

    if (!ghc_is_tso(tso, true) || !ghc_read_tso(hit, &view))
        return;
    if (hit->process->layout.tso_label)
        ghc_output_label_array(hit, view.id, label);
    else
        output_label(hit, RECORD_GHC_LABEL, view.id, label, RECORD_TEXT_MAX);
}

static __always_inline void on_ghc_set_counter(struct hit *hit, const struct registers *registers,
                                               __s64 value)
{
    struct ghc_thread *thread;
    struct ghc_view view = {0};

    if (!ghc_read_current(hit, &view, ghc_base(registers)) ||
        !ghc_add_open_block(&hit->thread->ghc, &view, ghc_hp(registers))) {
        __sync_fetch_and_add(&hit->process->gaps, 1);
        return;
    }
    /* A thread without state has no window, and perfd would not hear of it to forget it. */
    if (ghc_lacks_slices(hit->process) && !ghc_thread_find(hit, view.id))
        return;
    thread = ghc_thread_get(hit, &view);
    if (thread) {
        ghc_credit_alloc(thread, view.alloc_counter);
        thread->alloc_counter = value;
    }
}
