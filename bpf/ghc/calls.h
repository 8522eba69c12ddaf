/* A Haskell thread's meters in the middle of a foreign call, as at a system call. */
#pragma once

#include "ghc/collector.h"
#include "ghc/current.h"
#include "ghc/markers.h"
#include "stops.h"

#define SAVED_WORDS_SEARCHED 16

/* The start of a bdescr. */
struct ghc_block {
    __u64 start;
    __u64 free;
    __u64 unused[4];
    __u32 blocks;
};

/*
 * An unsafe call leaves the heap pointer in its register, unless C code has saved that on the
 * stack. No other pointer into the open block is higher. If it is in neither place, the thread's
 * allocation lacks what this slice has taken of that block, which is at most 4 KiB.
 */
__noinline __u64 ghc_bytes_before_call(__u64 descriptor)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 words[SAVED_WORDS_SEARCHED], used, room, found;
    struct ghc_block block;

    if (bpf_probe_read_user(&block, sizeof(block), (void *)descriptor))
        return 0;
    room = (__u64)block.blocks * GHC_BLOCK_BYTES;
    found = USER_REGISTER(task, GHC_HP) - block.start;
    if (found < room)
        return found;
    used = lesser(less(block.free - 8, block.start), room);
    bpf_probe_read_user(words, sizeof(words), (void *)USER_REGISTER(task, sp));
    for (int i = 0; i < SAVED_WORDS_SEARCHED; i++) {
        found = words[i] - block.start;
        /* Keeps the verifier from following each outcome on its own. */
        barrier_var(used);
        used += (found - used) & ((__s64)(used - found) >> 63) & ((__s64)(found - room) >> 63) &
                ~((__s64)found >> 63);
    }
    return used;
}

/* Sets `view->tso` to 0 unless the current OS thread is in a Haskell thread's foreign call. */
__noinline int ghc_view_caller(struct process_state *process, struct ghc_view *view)
{
    struct hit hit = {.task = bpf_get_current_task_btf(), .process = process};
    struct ghc_current current;
    enum ghc_doing doing;

    if (!process || !view)
        return 0;
    doing = ghc_current_read(process, hit.task, &current);
    view->tso = current.tso;
    if (!view->tso)
        return 0;
    /* A safe call has closed its block, and so has brought the counter up to date. */
    if (!ghc_read_tso(&hit, view))
        view->tso = 0;
    else if (doing == GHC_RUNNING)
        view->alloc_counter -=
            ghc_bytes_before_call(ghc_word(current.table + process->layout.reg_current_nursery));
    return 0;
}

/* Starts the record of the thread in `view`, as a marker does. */
__noinline int ghc_begin_caller_record(struct process_state *process, struct os_thread *os_thread,
                                       struct ghc_view *view)
{
    struct hit hit = {bpf_get_current_task_btf(), process, os_thread};
    struct ghc_thread *thread;

    if (!process || !os_thread || !view)
        return false;
    ghc_enter_era(&hit, false);
    stop_end(&hit, os_thread->cost.until_ns);
    ghc_pause_mend(&hit);
    thread = ghc_thread_get(&hit, view);
    if (!thread)
        return false;
    if (less(view->alloc_counter, thread->alloc_counter))
        view->alloc_counter = thread->alloc_counter;
    return ghc_begin_marker(&hit, thread, view, 0);
}

static __always_inline void ghc_count_loss(struct hit *hit, __u64 id)
{
    struct ghc_thread *thread = ghc_thread_find(hit, id);

    if (thread)
        thread->losses++;
}
