/* Reading GHC's structures in the traced process. */
#pragma once

#include "maps.h"

#define GHC_HEAP_OVERFLOW 1
#define GHC_THREAD_BLOCKED 4
#define GHC_THREAD_FINISHED 5

struct ghc_view {
    __u64 tso;
    __u64 id;
    __s64 alloc_counter;
    __u64 nursery;
    __u64 stack;
    __u32 why_blocked;
    __u32 ret;
};

static __always_inline bool read_word(__u64 address, __u64 *word)
{
    return bpf_probe_read_user(word, sizeof(*word), (void *)address) == 0;
}

/*
 * A read of user memory costs a tenth of a marker, so neighbouring fields come in one: the `count`
 * words that end with the one at `last`. A fixed size, and the stack, spare it checks.
 */
static __always_inline bool read_words(__u64 *words, __u32 count, __u64 base, __u32 last)
{
    return bpf_probe_read_user(words, 8 * count, (void *)(base + last + 8 - 8 * count)) == 0;
}

static __always_inline __u64 field_of(const __u64 *words, __u32 count, __u32 last, __u32 offset)
{
    __u64 index = (__u64)offset / 8 + count - 1 - last / 8;

    barrier_var(index);
    return index < count ? words[index] >> (offset % 8 * 8) : 0;
}

/* Every closure's header is as long as that of a byte array. A TSO then has two links. */
static __always_inline __u64 ghc_stack_field(const struct ghc_layout *layout, __u64 tso)
{
    return tso + layout->array_length + 2 * sizeof(__u64);
}

static __always_inline bool ghc_read_tso_through(__u64 words[GHC_TSO_WORDS],
                                                 const struct ghc_layout *layout,
                                                 struct ghc_view *view)
{
    __u32 last = layout->tso_alloc_limit;

    if (!read_words(words, GHC_TSO_WORDS, view->tso, last))
        return false;
    view->why_blocked = (__u16)field_of(words, GHC_TSO_WORDS, last, layout->tso_why_blocked);
    view->id = field_of(words, GHC_TSO_WORDS, last, layout->tso_id);
    if (layout->tso_id_bytes == 4)
        view->id = (__u32)view->id;
    view->stack = field_of(words, GHC_TSO_WORDS, last, ghc_stack_field(layout, 0));
    view->alloc_counter = words[GHC_TSO_WORDS - 1];
    return true;
}

/* Fills in what the TSO at `view->tso` holds. */
static __noinline bool ghc_read_tso(struct hit *hit, struct ghc_view *view)
{
    __u64 words[GHC_TSO_WORDS];

    return ghc_read_tso_through(words, &hit->process->layout, view);
}

/* Fills in what the register table holds, and its current TSO. */
static __noinline bool ghc_read_current(struct hit *hit, struct ghc_view *view, __u64 table)
{
    const struct ghc_layout *layout = &hit->process->layout;
    __u32 last = layout->reg_ret;
    __u64 words[GHC_TSO_WORDS];

    _Static_assert(GHC_TABLE_WORDS <= GHC_TSO_WORDS, "both reads use one buffer");
    if (!read_words(words, GHC_TABLE_WORDS, table, last))
        return false;
    view->tso = field_of(words, GHC_TABLE_WORDS, last, layout->reg_current_tso);
    view->nursery = field_of(words, GHC_TABLE_WORDS, last, layout->reg_current_nursery);
    view->ret = words[GHC_TABLE_WORDS - 1];
    return ghc_read_tso_through(words, layout, view);
}

/*
 * While Haskell code runs, the counter lacks what was allocated in the current nursery block. A
 * block's address follows from its descriptor's; once that has been seen to hold, it saves a read.
 */
static __always_inline bool ghc_add_open_block(struct ghc_worker *worker, struct ghc_view *view,
                                               __u64 heap_pointer)
{
    __u64 derived = (view->nursery & ~GHC_MEGABLOCK_MASK) | (view->nursery & GHC_MEGABLOCK_MASK)
                                                                << GHC_DESCRIPTOR_TO_BLOCK_SHIFT;
    __u64 start = derived;

    if (!worker->blocks_derivable) {
        if (!read_word(view->nursery, &start))
            return false;
        worker->blocks_derivable = start == derived;
    }
    view->alloc_counter -= heap_pointer - start;
    return true;
}

/*
 * The run-time check of the layout. An info table that is not paged in proves nothing, and
 * counts as `if_unreadable`.
 */
static __always_inline bool ghc_is_tso(__u64 tso, bool if_unreadable)
{
    __u64 info, type;

    if (!read_word(tso, &info) || (info & 1))
        return false;
    if (!read_word(info - 8, &type))
        return if_unreadable;
    return (__u32)type == GHC_TSO_CLOSURE;
}

static __always_inline __u32 ghc_blocked_meter(__u32 why_blocked)
{
    switch (why_blocked) {
    case 1:
    case 14:
        return METER_BLOCKED_MVAR;
    case 3:
    case 4:
        return METER_BLOCKED_IO;
    case 5:
        return METER_BLOCKED_DELAY;
    case 6:
        return METER_BLOCKED_STM;
    case 10:
    case 11:
        return METER_BLOCKED_FOREIGN;
    default:
        return METER_BLOCKED_OTHER;
    }
}
