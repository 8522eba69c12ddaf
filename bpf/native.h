/* The markers of perfmark.h, and the dynamic loader. */
#pragma once

#include "output.h"
#include "threads.h"

#define COMM_BYTES 16

static __always_inline void output_thread_name(struct hit *hit)
{
    struct os_thread *thread = hit->thread;

    thread->record = (struct record){
        .kind = RECORD_THREAD_NAME, .text_bytes = COMM_BYTES, .thread = thread->tid};
    bpf_get_current_comm(thread->values, COMM_BYTES);
    thread->named =
        output(hit->process, thread->slot, &thread->record, sizeof(struct record) + COMM_BYTES);
}

static __always_inline void on_marker(struct hit *hit, enum record_kind kind, __u64 text)
{
    struct os_thread *thread = hit->thread;

    if (!thread->named)
        output_thread_name(hit);
    if (meters_read(hit)) {
        if (hit->process->flags & PROCESS_SLICES)
            output_slice(hit, RECORD_CPU_IN, thread->values, 0, 0);
        thread->record = (struct record){
            .kind = kind, .losses = thread->losses + hit->process->gaps, .thread = thread->tid};
        if (output_text(hit, marker_value_count(hit->process, METERS_OF_OS_THREAD), text,
                        RECORD_TEXT_MAX))
            return;
    }
    thread->losses++;
    __sync_fetch_and_add(&hit->process->lost_markers, 1);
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
    struct hit hit;

    if (!thread_at_probe(&hit, cookie, kind <= SITE_MARK_POINT))
        return 0;
    if (kind <= SITE_MARK_POINT)
        on_marker(&hit, kind, operand);
    else if (kind == SITE_MARK_LABEL)
        output_label(&hit, RECORD_LABEL, hit.thread->tid, operand, RECORD_TEXT_MAX);
    else if (kind == SITE_LOADER)
        on_loader(&hit);
    return 0;
}
