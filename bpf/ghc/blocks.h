/*
 * With PROCESS_BLOCKS: where Haskell threads block, and for how long. The collector moves a stack
 * while its thread waits, so it is copied as the thread blocks.
 */
#pragma once

#include "ghc/waits.h"

/* The record's values are overwritten. */
static __noinline void ghc_output_blocked(struct hit *hit, const struct ghc_thread *thread,
                                          const struct ghc_view *view)
{
    const struct ghc_layout *layout = &hit->process->layout;
    struct os_thread *worker = hit->thread;
    struct task_struct *task = hit->task;
    __u64 *values = worker->values, closure = view->stack, bytes;
    struct ghc_chunk chunk;

    /* A read that fails gives zeroes, and so an empty stack. */
    bpf_probe_read_user(&chunk, sizeof(chunk), (void *)(closure + layout->array_length));
    values[BLOCK_START_NS] = thread->left_ns;
    values[BLOCK_END_NS] = 0;
    values[BLOCK_PROGRAM] = program_of(task);
    values[BLOCK_PRIVATE] = is_private(task);
    values[BLOCK_METER] = thread->blocked_meter;
    values[BLOCK_SP] = chunk.sp;
    values[BLOCK_CHUNK_END] = ghc_chunk_start(layout, closure) + 8ULL * chunk.words;

    bytes = chunk.sp ? values[BLOCK_CHUNK_END] - chunk.sp : 0;
    barrier_var(bytes);
    if (bytes > RECORD_TEXT_MAX)
        bytes = RECORD_TEXT_MAX;
    if (bpf_probe_read_user(&values[BLOCK_VALUES], bytes, (void *)chunk.sp))
        bytes = 0;
    worker->record = (struct record){.kind = RECORD_GHC_BLOCKED,
                                     .value_count = BLOCK_VALUES,
                                     .text_bytes = bytes,
                                     .thread = view->id};
    if (!output_stack(hit->process, worker->slot, &worker->record,
                      sizeof(struct record) + 8 * BLOCK_VALUES + bytes))
        __sync_fetch_and_add(&hit->process->lost_blocks, 1);
}

/*
 * Before the thread's next slice opens. `thread` is null if nothing is known of its past, in which
 * it may have been waiting.
 */
static __noinline void ghc_output_unblocked(struct hit *hit, const struct ghc_thread *thread,
                                            __u64 id, __u64 now_ns)
{
    struct {
        struct record record;
        __u64 values[UNBLOCK_VALUES];
    } end = {{.kind = RECORD_GHC_UNBLOCKED, .value_count = UNBLOCK_VALUES, .thread = id},
             {[BLOCK_END_NS] = now_ns}};

    if (thread) {
        end.values[BLOCK_START_NS] = thread->left_ns;
        end.values[BLOCK_END_NS] = ghc_wait_until_ns(thread, now_ns);
        end.values[BLOCK_METER] = thread->blocked_meter;
    }
    if (!output_stack(hit->process, hit->thread->slot, &end, sizeof(end)))
        __sync_fetch_and_add(&hit->process->lost_blocks, 1);
}
