/* Copying a thread's native and Haskell stacks into a record. */
#pragma once

#include <perfd/detail.h>

#include "ghc/current.h"
#include "stacks.h"

#define PAGE_BYTES 4096
#define RED_ZONE_BYTES 128
#define STACK_DEPTH_PLAUSIBLE (64 << 20)
/* Code that has left Haskell's Sp in its register is a leaf, or nearly. */
#define LEAF_BYTES (2 * PAGE_BYTES)
#define NEAR_WORDS 128

struct scratch {
    __u64 counted; /* at this CPU's last sample, of any task */
    __u64 users;   /* of one that uprobes share, since their programs can be preempted */
    struct stack_record head;
    __u8 bytes[STACK_NATIVE_BYTES + STACK_GHC_CHUNKS * STACK_GHC_BYTES + PAGE_BYTES];
};

struct take {
    struct hit hit;
    struct scratch *scratch;
    __u32 slot;
    bool near_haskell; /* if Haskell code has called C, that is only a few small frames */
};

/* Read back from memory, so that the verifier need not follow every length. */
static __always_inline __u64 bytes_used(const struct take *take)
{
    const struct stack_piece *pieces = take->scratch->head.pieces;

    return READ_ONCE(pieces[0].bytes) + READ_ONCE(pieces[1].bytes) + READ_ONCE(pieces[2].bytes);
}

/* `other` is a constant: whether the task is another than the current one. */
static __always_inline bool copy_user(struct take *take, bool other, void *into, __u64 bytes,
                                      __u64 from)
{
    if (other)
        return bpf_copy_from_user_task(into, bytes, (void *)from, take->hit.task, 0) == 0;
    return bpf_probe_read_user(into, bytes, (void *)from) == 0;
}

static __always_inline __u64 user_word(struct take *take, bool other, __u64 address)
{
    __u64 word = 0;

    copy_user(take, other, &word, sizeof(word), address);
    return word;
}

/* A thread's control block lies above its stack. 0 for a stack of another kind. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
#if defined(__TARGET_ARCH_x86)
    __u64 top = TASK_FIELD(task, thread.fsbase);
#else
    __u64 top = TASK_FIELD(task, thread.uw.tp_value);
#endif

    if (task->pid == task->tgid)
        top = TASK_FIELD(task, mm, start_stack);
    return top - sp < STACK_DEPTH_PLAUSIBLE ? top : 0;
}

/*
 * Copies up to `bytes`, or `most`, which is a constant, and returns how many. A page that was never
 * touched cannot be read: where all is known to be mapped it is zeroes, and elsewhere the end.
 */
static __always_inline __u64 copy_range(struct take *take, bool other, __u8 *into, __u64 from,
                                        __u64 bytes, __u64 most, bool mapped)
{
    __u64 done = PAGE_BYTES - from % PAGE_BYTES;

    barrier_var(bytes);
    if (bytes > most)
        bytes = most;
    if (mapped && copy_user(take, other, into, bytes, from))
        return bytes;
    copy_user(take, other, into, done, from);
    for (__u32 page = 0; page < most / PAGE_BYTES && done < bytes; page++) {
        if (!copy_user(take, other, into + done, PAGE_BYTES, from + done) && !mapped)
            break;
        done += PAGE_BYTES;
    }
    return done < bytes ? done : bytes;
}

static __always_inline void copy_native(struct take *take, bool other, __u64 sp, __u64 limit)
{
    struct stack_piece *piece = &take->scratch->head.pieces[0];
    __u64 top = stack_top(take->hit.task, sp), from = (sp - RED_ZONE_BYTES) & ~7ULL;

    piece->address = from;
    piece->bytes =
        copy_range(take, other, take->scratch->bytes, from,
                   top && top - from < limit ? top - from : limit, STACK_NATIVE_BYTES, top != 0) &
        ~7ULL;
}

struct haskell {
    __u64 id;
    __u64 start; /* of its newest chunk's words */
    __u64 end;
    __u64 sp; /* as it was last saved */
    bool in_safe_call;
};

static __always_inline bool has_type(struct take *take, bool other, __u64 closure, __u32 type)
{
    __u64 info = user_word(take, other, closure);

    return info && !(info & 1) && (__u32)user_word(take, other, info - 8) == type;
}

static __always_inline bool read_chunk(struct take *take, bool other, __u64 closure,
                                       struct haskell *thread)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    struct ghc_chunk chunk;

    if (!has_type(take, other, closure, GHC_STACK_CLOSURE) ||
        !copy_user(take, other, &chunk, sizeof(chunk), closure + layout->array_length))
        return false;
    thread->start = ghc_chunk_start(layout, closure);
    thread->end = thread->start + 8ULL * chunk.words;
    thread->sp = chunk.sp;
    return thread->start <= chunk.sp && chunk.sp < thread->end;
}

static __always_inline __u64 thread_id_of(struct take *take, bool other, __u64 tso)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    __u64 id = user_word(take, other, tso + layout->tso_id);

    return layout->tso_id_bytes == 4 ? (__u32)id : id;
}

static __always_inline bool read_haskell(struct take *take, bool other, __u64 tso,
                                         struct haskell *thread)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    __u16 why_blocked;

    if (!has_type(take, other, tso, GHC_TSO_CLOSURE))
        return false;
    thread->id = thread_id_of(take, other, tso);
    why_blocked = user_word(take, other, tso + layout->tso_why_blocked);
    thread->in_safe_call = ghc_blocked_meter(why_blocked) == METER_BLOCKED_FOREIGN;
    return read_chunk(take, other, user_word(take, other, ghc_stack_field(layout, tso)), thread);
}

static __always_inline void copy_chunk(struct take *take, bool other, struct stack_piece *piece,
                                       __u64 from, __u64 end, __u64 limit)
{
    __u8 *into = take->scratch->bytes;
    __u64 used = bytes_used(take);

    barrier_var(used);
    if (used > STACK_NATIVE_BYTES + STACK_GHC_BYTES)
        return;
    /* Linux 6.1 would forget that bound if the sum were left for later. */
    into += used;
    barrier_var(into);
    piece->address = from;
    piece->chunk_end = end;
    piece->bytes = copy_range(take, other, into, from, end - from < limit ? end - from : limit,
                              STACK_GHC_BYTES, true);
}

static __always_inline void copy_label(struct take *take, bool other, __u64 tso)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    __u64 array = layout->tso_label ? user_word(take, other, tso + layout->tso_label) : 0;
    __u64 length = array ? user_word(take, other, array + layout->array_length) : 0;
    char *label = take->scratch->head.ghc_label;

    barrier_var(length);
    if (length >= STACK_LABEL_BYTES)
        length = STACK_LABEL_BYTES - 1;
    if (length && copy_user(take, other, label, length, array + layout->array_length + 8))
        label[length] = '\0';
}

/* Without slices, nothing else shows that a callback works for its callers. */
static __always_inline void note_callers(struct take *take, __u64 call)
{
    for (__u32 i = 0; i < STACK_GHC_CALLERS && call; i++) {
        __u64 tso = ghc_word(call + offsetof(struct ghc_call, suspended_tso));

        if (ghc_is_tso(tso, false))
            take->scratch->head.ghc_callers[i] = thread_id_of(take, false, tso) + 1;
        call = ghc_word(call + offsetof(struct ghc_call, outer));
    }
}

/* What ghc_current_read would say of another task that is in a safe call, as far as it has learnt.
 */
static __always_inline void read_safe_call(struct take *take, struct ghc_current *current)
{
    const struct process_state *process = take->hit.process;
    __u64 task, at = offsetof(struct ghc_task_links, call), call;

    if (process->sole_epoch == process->epoch && process->sole_tid == take->hit.task->pid) {
        task = user_word(take, true,
                         process->sole_table + process->layout.reg_ret + RUNNING_TASK_AFTER_RET);
    } else if (process->task_pointer_epoch == process->epoch && process->task_pointer_distance) {
        task =
            user_word(take, true,
                      task_pointer_at(thread_base(take->hit.task), process->task_pointer_distance));
        at += TASK_CAPABILITY_THREADED;
    } else {
        return;
    }
    for (__u32 word = 0; task && word < 2; word++) {
        call = user_word(take, true, task + at + 8 * word);
        if (user_word(take, true, call + offsetof(struct ghc_call, task)) != task)
            continue;
        call = user_word(take, true, call + offsetof(struct ghc_call, suspended_tso));
        if (has_type(take, true, call, GHC_TSO_CLOSURE))
            *current = (struct ghc_current){.tso = call, .id = thread_id_of(take, true, call)};
        return;
    }
}

/*
 * Sets the record's flags and Haskell thread, and returns its TSO or 0. What probes have noted
 * comes first, and the runtime's own structures tell the rest.
 */
static __always_inline __u64 find_work(struct take *take, bool other, bool known)
{
    struct stack_record *head = &take->scratch->head;
    struct process_state *process = take->hit.process;
    __u32 missing = process->missing_detail;
    enum ghc_doing doing = GHC_UNKNOWN;
    struct ghc_current current = {0};

    if (known && take->hit.thread->ghc.tso)
        head->flags |= STACK_WORKER;
    if (known && !(missing & DETAIL_SLICES) && take->hit.thread->ghc.running) {
        head->flags |= STACK_HASKELL;
        head->ghc_thread = take->hit.thread->ghc.running - 1;
        return take->hit.thread->ghc.tso;
    }
    if (!other)
        doing = ghc_current_read(process, take->hit.task, &current);
    else if (missing & DETAIL_SLICES)
        read_safe_call(take, &current);
    if (doing != GHC_UNKNOWN)
        head->flags |= STACK_WORKER;
    if (current.tso) {
        head->flags |= STACK_HASKELL;
        head->ghc_thread = current.id;
        copy_label(take, other, current.tso);
        if (!other)
            note_callers(take, current.outer_call);
    } else if (missing & DETAIL_COLLECTIONS ? doing == GHC_COLLECTING : process->gc_begun_ns) {
        head->flags |= STACK_IN_GC;
    }
    return current.tso;
}

/* The lowest of `least` and those of NEAR_WORDS words from `sp` that are not below `start`. */
__noinline __u64 least_saved_pointer(__u64 sp, __u64 start, __u64 least)
{
    for (__u32 i = 0; i < NEAR_WORDS; i++) {
        __u64 word = ghc_word(sp + 8 * i);

        /* Without a branch, so that the verifier need not follow each outcome. */
        barrier_var(least);
        least += (word - least) & ((__s64)(word - least) >> 63) & ~((__s64)(word - start) >> 63) &
                 ~((__s64)word >> 63);
    }
    return least;
}

/*
 * Haskell's registers prove the thread where they are intact. In C, its Sp is wherever the C code
 * has saved it: perfctl finds that as it unwinds, and so gets the whole chunk.
 */
static __always_inline void copy_stacks(struct take *take, bool other, bool known)
{
    struct stack_record *head = &take->scratch->head;
    const struct registers *registers = (const struct registers *)head->registers;
    const struct process_state *process = take->hit.process;
    __u64 tso = find_work(take, other, known), from, limit = STACK_GHC_BYTES;
    __u64 current = registers->GHC_BASE + process->layout.reg_current_tso;
    struct haskell thread = {0};
    bool intact = process->layout.reg_current_tso && (!known || !(head->flags & STACK_IN_GC)) &&
                  read_haskell(take, other, user_word(take, other, current), &thread) &&
                  !thread.in_safe_call && thread.start <= registers->GHC_SP &&
                  registers->GHC_SP < thread.end;
    bool found =
        intact || (tso && read_haskell(take, other, tso, &thread) && thread.id == head->ghc_thread);

    if (intact) {
        head->flags = (head->flags & ~STACK_IN_GC) | STACK_HASKELL;
        head->ghc_thread = thread.id;
    }
    bool is_near = take->near_haskell && found && !thread.in_safe_call;

    copy_native(take, other, registers->sp,
                is_near  ? RED_ZONE_BYTES + 8 * NEAR_WORDS
                : intact ? LEAF_BYTES
                         : STACK_NATIVE_BYTES);
    if (!found)
        return;

    if (thread.in_safe_call)
        head->flags |= STACK_SAFE_CALL;
    from = intact ? registers->GHC_SP & ~7ULL : thread.in_safe_call ? thread.sp : thread.start;
    if (is_near && !intact) {
        /* Its Sp is still in the register, or else saved in those frames. */
        __u64 least = least_saved_pointer(
            registers->sp, thread.start,
            registers->GHC_SP - thread.start < thread.end - thread.start ? registers->GHC_SP
                                                                         : thread.end);

        from = least < thread.end ? least & ~7ULL : from;
    }
    copy_chunk(take, other, &head->pieces[1], from, thread.end, limit);
    if (from != thread.start)
        limit -= head->pieces[1].bytes;
    /* A chunk that is not the oldest ends with a pointer to the one before. */
    if (read_chunk(take, other, user_word(take, other, thread.end - 8), &thread))
        copy_chunk(take, other, &head->pieces[2], thread.sp, thread.end, limit);
}
