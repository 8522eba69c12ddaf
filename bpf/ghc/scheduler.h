/* The probes at which a Haskell thread starts to run, stops and is woken. */
#pragma once

#include "ghc/blocks.h"
#include "ghc/forking.h"
#include "ghc/owner.h"
#include "ghc/slices.h"
#include "threads.h"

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
    if (!meters_read(hit)) {
        if (hit->process->flags & PROCESS_BLOCKS)
            __sync_fetch_and_add(&hit->process->lost_blocks, 1);
        return;
    }
    if ((hit->process->flags & PROCESS_BLOCKS) && (!thread || !thread->left_ns))
        ghc_output_unblocked(hit, NULL, view.id, hit->thread->values[METER_TIME]);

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
            ghc_output_unblocked(hit, thread, view.id, hit->thread->values[METER_TIME]);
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

    if (threads && output_within(hit->process, slot, &end, sizeof(end), SHARE_DETAIL)) {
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
        ghc_sync_begin(hit, bpf_ktime_get_ns());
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
    ghc_sync_begin(hit, thread->left_ns);
    if (view.ret == GHC_HEAP_OVERFLOW) {
        worker->overflowed = view.id + 1;
        hit->process->gc_begun_ns = thread->left_ns;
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

static __always_inline void on_ghc_wake(struct hit *hit, const struct registers *registers,
                                        __u64 tso)
{
    struct ghc_view view = {.tso = tso};
    __u64 running = hit->thread->ghc.running, now_ns = hit->thread->cost.until_ns;
    struct ghc_thread *thread, *waker;

    if (!ghc_read_tso(hit, &view))
        return;
    waker = running ? ghc_thread_find(hit, running - 1) : NULL;
    if (running && hit->thread->ghc.sends_progress)
        ghc_output_waking(hit, waker, registers->arg1, ghc_hp(registers), view.id);
    thread = ghc_thread_find(hit, view.id);
    if (!thread && (hit->process->flags & PROCESS_BLOCKS))
        ghc_output_unblocked(hit, NULL, view.id, now_ns);
    if (!thread || !thread->left_ns || thread->ready_ns ||
        thread->blocked_meter == METER_BLOCKED_FOREIGN)
        return;
    ghc_lag_wake(hit->thread, waker, thread, view.id, now_ns);
    if (is_followed(&thread->following) || (hit->process->flags & PROCESS_BLOCKS))
        ghc_wait_end(hit->process, hit->thread, thread,
                     ghc_wait_waker(hit, waker, thread, registers->arg1), now_ns);
    ghc_mark_ready(hit->process, thread, now_ns);
}
