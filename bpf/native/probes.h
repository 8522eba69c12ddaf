/* The markers of perfmark.h, the sites of --func and --usdt, and the dynamic loader. */
#pragma once

#include "forks.h"
#include "markers.h"
#include "programs.h"
#include "sleeps.h"
#include "threads.h"

static __noinline bool output_call(struct hit *hit, __u64 value_count, __u64 cookie,
                                   __u64 stack_pointer, __u64 flags)
{
    struct os_thread *thread = hit->thread;

    barrier_var(value_count);
    if (value_count > METER_MAX)
        return false;
    *(struct call_hit *)&thread->values[value_count] =
        (struct call_hit){.stack_pointer = stack_pointer,
                          .generation = COOKIE_GENERATION(cookie),
                          .site = COOKIE_INDEX(cookie),
                          .flags = call_flags(flags),
                          .on_signal_stack = is_on_signal_stack(hit->task, stack_pointer)};
    thread->record.value_count = value_count;
    thread->record.text_bytes = sizeof(struct call_hit);
    return output(hit->process, thread->slot, &thread->record,
                  sizeof(struct record) + 8 * value_count + sizeof(struct call_hit));
}

static __always_inline void on_marker(struct hit *hit, const struct registers *registers,
                                      __u64 cookie, __u64 text)
{
    __u64 stack_pointer = READ_ONCE(registers->sp), flags = READ_ONCE(registers->flags);
    __u32 kind = COOKIE_KIND(cookie);

    if (begin_marker(hit, kind == SITE_CALL ? RECORD_CALL : kind)) {
        __u32 value_count = marker_value_count(hit->process, METERS_OF_OS_THREAD);

        if (kind == SITE_CALL ? output_call(hit, value_count, cookie, stack_pointer, flags)
                              : output_marker(hit, value_count, text))
            return;
    }
    hit->thread->losses++;
    __sync_fetch_and_add(&hit->process->lost_markers, 1);
}

static __noinline void on_job(struct hit *hit, enum job_action action, __u64 handle)
{
    if (begin_marker(hit, RECORD_JOB))
        output_job(hit, &hit->thread->following, METERS_OF_OS_THREAD,
                   (struct job_hit){handle, action, THREAD_OS});
    else
        count_lost_fork(hit->process);
}

static __always_inline void on_loader(struct hit *hit)
{
    if (hold_for_tracer(hit))
        return;
    if (!(hit->process->attention & ATTENTION_LIBRARIES))
        hit->process->libraries_ns = bpf_ktime_get_ns();
    ask_attention(hit->process, hit->thread->slot, ATTENTION_LIBRARIES);
}

static __always_inline int on_native_probe(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers);
    __u64 operand = probe_operand(registers, cookie);
    __u32 kind = COOKIE_KIND(cookie);
    bool is_marker = kind <= SITE_MARK_POINT || kind == SITE_CALL;
    struct hit hit;

    if (!thread_at_probe(&hit, cookie, is_marker))
        return 0;
    sleep_end_late(&hit);
    if (is_marker)
        on_marker(&hit, registers, cookie, operand);
    else if (kind == SITE_MARK_LABEL)
        output_label(&hit, RECORD_LABEL, hit.thread->tid, operand, RECORD_TEXT_MAX);
    else if (kind == SITE_LOADER)
        on_loader(&hit);
    else if (kind >= SITE_JOB_OFFER)
        on_job(&hit, kind - SITE_JOB_OFFER, operand);
    cost_leave(&hit);
    return hit.process->flags & PROCESS_DELAYED ? COOKIE_SLOT(cookie) : 0;
}

PROBE_PROGRAMS(native)
