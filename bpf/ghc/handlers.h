/* What each probe in GHC's runtime does. The processor's header must come first. */
#pragma once

#include "ghc/blocks.h"
#include "ghc/forking.h"
#include "ghc/owner.h"
#include "ghc/slices.h"
#include "stops.h"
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

static __always_inline void on_ghc_marker(struct hit *hit, const struct registers *registers,
                                          enum record_kind kind, __u64 text)
{
    struct process_state *process = hit->process;
    __u64 *values = hit->thread->values;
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
    thread->following.marked = true;
    if (MARKING_PID(hit->task) != hit->task->tgid)
        MARKING_PID(hit->task) = hit->task->tgid;
    if (meters_read(hit)) {
        __u32 value_count = marker_value_count(process, METER_COUNTERS);

        ghc_slice_join(hit, thread, &view);
        if (process->flags & PROCESS_SLICES)
            output_slice(hit, RECORD_CPU_IN, values, 0, 0);
        ghc_note_worker(hit, thread);
        ghc_advance(hit, thread);
        ghc_credit_alloc(thread, view.alloc_counter);
        ghc_note_progress(hit, thread);
        for (__u32 i = METER_QUEUE_BASE; i < METER_COUNTERS; i++)
            values[i] = thread->meters[i];
        values[METER_LOST_FORKS] = process->lost_forks;
        if (process->counter_count) {
            for (__u32 i = METER_COUNTERS; i < METER_MAX; i++)
                values[i] = thread->meters[i];
        }
        hit->thread->record = (struct record){
            .kind = kind, .losses = thread->losses + process->gaps, .thread = view.id};
        if ((kind == RECORD_GHC_MARKER && ghc_output_job(hit, thread, text)) ||
            output_text(hit, value_count, text, RECORD_TEXT_MAX) ||
            (!hit->thread->record.text_bytes && output_unread(hit, value_count, text)))
            return;
    }
    thread->losses++;
    __sync_fetch_and_add(&process->lost_markers, 1);
}

static __always_inline void on_ghc_run(struct hit *hit, __u64 table)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *thread = NULL;
    struct ghc_view view = {0};

    if (hit->process->flags & PROCESS_AWAIT_RUNTIME) {
        ask_attention(hit->process, hit->thread->slot, ATTENTION_RUNTIME);
        hold_for_tracer(hit);
    }
    if (ghc_read_current(hit, &view, table))
        thread = ghc_thread_get(hit, &view);
    if (!meters_read(hit))
        return;

    /* A slice inside a slice is a callback from a foreign call. */
    if (worker->running) {
        __u64 tso = worker->tso, caller = ghc_slice_interrupt(hit, METER_BLOCKED_FOREIGN);
        __u64 depth = worker->depth;

        barrier_var(depth);
        if (caller && depth < CALLBACK_DEPTH_MAX) {
            worker->callbacks[depth] = (struct ghc_callback){caller - 1, tso, view.id};
            worker->depth++;
        }
    }
    if (!thread)
        return;
    ghc_credit_alloc(thread, view.alloc_counter);
    if (!thread->slices++)
        ghc_follow_call(hit, thread, &view);
    if (thread->left_ns && thread->blocked_meter) {
        if (is_followed(&thread->following))
            ghc_output_wait(hit, thread, view.id);
        if (hit->process->flags & PROCESS_BLOCKS)
            ghc_output_unblocked(hit, thread, view.id);
    }
    ghc_slice_open(hit, thread, view.id, view.tso);
}

static __noinline void ghc_thread_finish(struct hit *hit, struct ghc_thread *thread, __u64 id)
{
    struct usage_record end = {
        .record = {.kind = RECORD_GHC_THREAD_END, .value_count = USAGE_MAX, .thread = id},
        .values = {[USAGE_TIME] = hit->thread->values[METER_TIME],
                   [USAGE_CPU] = thread->meters[METER_CPU],
                   [USAGE_SLICES] = thread->slices,
                   [USAGE_ALLOC] = thread->meters[METER_ALLOC]},
    };
    __u32 slot = hit->thread->slot;
    void *threads = bpf_map_lookup_elem(&ghc_threads, &slot);

    if (threads && output(hit->process, slot, &end, sizeof(end))) {
        bpf_map_delete_elem(threads, &id);
    } else {
        /* perfd finds it in the map instead. */
        thread->finished = true;
        __sync_fetch_and_add(&hit->process->lost_thread_ends, 1);
        if (is_followed(&thread->following))
            count_lost_fork(hit->process);
    }
}

/* When a program exits, threads in foreign calls are still in their slices. */
static __always_inline void on_ghc_worker_exit(struct task_struct *task)
{
    struct hit hit = {.task = task};
    struct ghc_thread *thread;

    if (!thread_find(&hit) || !hit.thread->ghc.running)
        return;
    thread = ghc_thread_find(&hit, hit.thread->ghc.running - 1);
    if (thread && meters_read(&hit))
        ghc_slice_close(&hit, thread, METER_BLOCKED_FOREIGN);
}

static __always_inline bool ghc_read_returned(struct hit *hit, const struct registers *registers,
                                              __u32 operand, __u64 table, struct ghc_view *view)
{
    if (operand < OPERAND_SAVED)
        return ghc_read_current(hit, view, table);
    view->tso = saved_register(registers, OPERAND_SAVED_TSO(operand));
    view->ret = saved_register(registers, OPERAND_SAVED_REASON(operand));
    return ghc_read_tso(hit, view);
}

static __always_inline void on_ghc_return(struct hit *hit, const struct registers *registers,
                                          __u32 operand, __u64 table)
{
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *thread = NULL;
    struct ghc_view view = {0};
    __u64 top = (__u64)worker->depth - 1;

    if (ghc_read_returned(hit, registers, operand, table, &view))
        thread = ghc_thread_get(hit, &view);
    if (!thread || !meters_read(hit)) {
        if (worker->running)
            __sync_fetch_and_add(&hit->process->gaps, 1);
        worker->running = 0;
        return;
    }
    ghc_slice_join(hit, thread, &view);
    ghc_credit_alloc(thread, view.alloc_counter);
    if (view.ret == GHC_THREAD_FINISHED && (hit->process->flags & PROCESS_SLICES))
        ghc_owner_finish(hit, view.tso);
    /* The record of its end says the same. */
    if (view.ret == GHC_THREAD_FINISHED && worker->guest != view.id + 1)
        worker->sends_progress = false;
    ghc_slice_close(hit, thread,
                    view.ret == GHC_THREAD_BLOCKED ? ghc_wait_begin(hit->process, thread, &view)
                                                   : 0);
    if (thread->wait.descriptor)
        target_read(&thread->target, thread->wait.descriptor - 1);
    if (view.ret == GHC_HEAP_OVERFLOW) {
        worker->overflowed = view.id + 1;
        worker->overflowed_ns = thread->left_ns;
    }
    if (view.ret == GHC_THREAD_BLOCKED && (hit->process->flags & PROCESS_BLOCKS))
        ghc_output_blocked(hit, thread, &view);
    if (view.ret != GHC_THREAD_FINISHED)
        return;

    if (worker->guest == view.id + 1)
        ghc_hand_back(hit, view.id);
    ghc_thread_finish(hit, thread, view.id);
    barrier_var(top);
    if (top < CALLBACK_DEPTH_MAX && worker->callbacks[top].callee == view.id) {
        worker->depth = top;
        ghc_slice_resume(hit, worker->callbacks[top].caller, worker->callbacks[top].caller_tso);
    }
}

/*
 * The pause began when this OS thread asked the others to stop. If its last Haskell thread ran out
 * of heap and has not run since, that was as it left its slice. A pause of the non-moving
 * collector gets here only as it ends, since an ordinary collection may come between the request
 * and the pause.
 */
static __always_inline void on_ghc_gc_start(struct hit *hit)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    struct ghc_thread *last;
    __u64 start_ns, stopped_ns = process->stopped_ns;

    if (!meters_read(hit)) {
        __sync_fetch_and_add(&process->gaps, 1);
        return;
    }
    start_ns = hit->thread->values[METER_TIME];
    last = worker->overflowed ? ghc_thread_find(hit, worker->overflowed - 1) : NULL;
    if (worker->sync_ns) {
        start_ns = worker->sync_ns;
        stopped_ns = worker->sync_stopped_ns;
        worker->sync_ns = 0;
    } else if (last && last->left_ns == worker->overflowed_ns) {
        start_ns = last->left_ns;
        stopped_ns = last->ready_stopped_ns;
    }
    if (start_ns <= process->gc_ended_ns) {
        start_ns = process->gc_ended_ns;
        stopped_ns = process->gc_stopped_ns;
    }
    worker->paused = ghc_slice_interrupt(hit, 0);
    process->gc_begun_ns = start_ns;
    process->gc_starts_ns[process->gc_count % GC_HISTORY] = start_ns - stopped_ns;
    process->gc_stopped_ns = stopped_ns;
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GC_IN, hit->thread->values, 0, 0);
}

static __always_inline void on_ghc_sync_start(struct hit *hit)
{
    hit->thread->ghc.sync_ns = hit->thread->cost.until_ns;
    hit->thread->ghc.sync_stopped_ns = hit->process->stopped_ns;
}

static __noinline void output_pause(struct hit *hit)
{
    struct {
        struct record record;
        __u64 times_ns[2];
    } pause = {{.kind = RECORD_GC_PAUSE, .value_count = 2, .thread = hit->thread->tid},
               {hit->process->gc_begun_ns, hit->process->gc_ended_ns}};

    if (!output(hit->process, hit->thread->slot, &pause, sizeof(pause)))
        __sync_fetch_and_add(&hit->process->lost_pauses, 1);
}

static __always_inline void on_ghc_gc_end(struct hit *hit)
{
    struct process_state *process = hit->process;
    struct ghc_worker *worker = &hit->thread->ghc;
    __u64 paused = worker->paused;

    if (!process->gc_begun_ns)
        return;
    if (!meters_read(hit))
        __sync_fetch_and_add(&process->gaps, 1);
    process->gc_ended_ns = hit->thread->values[METER_TIME];
    process->gc_ns += less(less(process->gc_ended_ns, process->gc_begun_ns),
                           process->stopped_ns - process->gc_stopped_ns);
    process->gc_stopped_ns = process->stopped_ns;
    process->gc_count++;
    if (process->flags & PROCESS_PAUSES)
        output_pause(hit);
    process->gc_begun_ns = 0;
    if (process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_GC_OUT, hit->thread->values, 0, 0);
    worker->paused = 0;
    if (paused)
        ghc_slice_resume(hit, paused - 1, worker->tso);
}

static __always_inline void on_ghc_wake(struct hit *hit, const struct registers *registers,
                                        __u64 tso)
{
    struct ghc_view view = {.tso = tso};
    __u64 running = hit->thread->ghc.running, now_ns;
    struct ghc_thread *thread, *waker;

    if (!ghc_read_tso(hit, &view))
        return;
    if (running && hit->thread->ghc.sends_progress)
        ghc_output_waking(hit, registers->arg1, ghc_hp(registers), view.id);
    thread = ghc_thread_find(hit, view.id);
    if (!thread || !thread->left_ns || thread->ready_ns ||
        thread->blocked_meter == METER_BLOCKED_FOREIGN)
        return;
    waker = running ? ghc_thread_find(hit, running - 1) : NULL;
    now_ns = bpf_ktime_get_ns();
    cost_read(hit, now_ns);
    ghc_lag_wake(hit->thread, waker, thread, view.id, now_ns);
    if (is_followed(&thread->following) || (hit->process->flags & PROCESS_BLOCKS))
        ghc_wait_end(hit->process, hit->thread, thread,
                     ghc_wait_waker(hit, waker, thread, registers->arg1), now_ns);
    ghc_mark_ready(hit->process, thread, now_ns);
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
    thread = ghc_thread_get(hit, &view);
    if (thread) {
        ghc_credit_alloc(thread, view.alloc_counter);
        thread->alloc_counter = value;
    }
}

static __always_inline int on_ghc_probe(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers);
    __u64 operand = probe_operand(registers, cookie);
    __u32 kind = COOKIE_KIND(cookie);
    bool is_marker = kind == SITE_GHC_EVENT || kind == SITE_GHC_MARKER;
    struct hit hit;

    if (!thread_at_probe(&hit, cookie, is_marker))
        return 0;
    stop_end(&hit, hit.thread->cost.until_ns);
    sleep_end_late(&hit);
    /* Any thread may wake another, and start a worker for it, through hs_try_putmvar. */
    if ((hit.process->flags & PROCESS_SLICES) && kind != SITE_GHC_WAKE &&
        kind != SITE_GHC_START_WORKER)
        ghc_owner_note(&hit);
    if (is_marker)
        on_ghc_marker(&hit, registers,
                      kind == SITE_GHC_EVENT ? RECORD_GHC_EVENT : RECORD_GHC_MARKER, operand);
    else if (kind == SITE_GHC_RUN)
        on_ghc_run(&hit, operand);
    else if (kind == SITE_GHC_RETURN)
        on_ghc_return(&hit, registers, COOKIE_OPERAND(cookie), operand);
    else if (kind == SITE_GHC_WAKE)
        on_ghc_wake(&hit, registers, operand);
    else if (kind == SITE_GHC_GC_START || kind == SITE_GHC_SYNC_END)
        on_ghc_gc_start(&hit);
    else if (kind == SITE_GHC_SYNC_START)
        on_ghc_sync_start(&hit);
    else if (kind == SITE_GHC_LABEL)
        on_ghc_label(&hit, operand, ghc_r2(registers));
    else if (kind == SITE_GHC_SET_COUNTER)
        on_ghc_set_counter(&hit, registers, operand);
    else if (kind == SITE_GHC_FORK)
        on_ghc_fork(&hit, operand);
    else if (kind == SITE_GHC_START_WORKER)
        hit.thread->ghc.starts_worker = true;
    if (kind == SITE_GHC_GC_END || kind == SITE_GHC_SYNC_END)
        on_ghc_gc_end(&hit);
    cost_leave(&hit);
    return hit.process->flags & PROCESS_DELAYED ? COOKIE_SLOT(cookie) : 0;
}
