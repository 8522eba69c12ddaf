/* The start of an OS thread's marker, or of any record that has the same meters. */
#pragma once

#include "threads.h"

#define COMM_BYTES 16

/* Only if it is news. */
static __always_inline void output_thread_name(struct hit *hit)
{
    struct os_thread *thread = hit->thread;
    const __u64 *comm = (const __u64 *)hit->task->comm;
    __u64 first = READ_ONCE(comm[0]), second = READ_ONCE(comm[1]);

    if (thread->named && first == thread->name[0] && second == thread->name[1])
        return;
    thread->name[0] = first;
    thread->name[1] = second;
    /* Some kernels leave the bytes after the name as they were. */
    thread->values[0] = thread->values[1] = 0;
    bpf_get_current_comm(thread->values, COMM_BYTES);
    thread->record = (struct record){
        .kind = RECORD_THREAD_NAME, .text_bytes = COMM_BYTES, .thread = thread->tid};
    thread->named =
        output(hit->process, thread->slot, &thread->record, sizeof(struct record) + COMM_BYTES);
}

/* Starts the thread's record, with its meters. */
static __always_inline bool begin_marker(struct hit *hit, enum record_kind kind)
{
    struct os_thread *thread = hit->thread;

    thread->following.marked = true;
    output_thread_name(hit);
    if (!meters_read_inline(hit))
        return false;
    if (hit->process->flags & PROCESS_SLICES)
        output_slice(hit, RECORD_CPU_IN, thread->values, 0, 0);
    thread->record = (struct record){
        .kind = kind, .losses = thread->losses + hit->process->gaps, .thread = thread->tid};
    return true;
}
