/*
 * What the current OS thread does for GHC's runtime, read from the runtime's own structures. It
 * needs no probe, and works in a timer's interrupt, at a tracepoint and at a uprobe.
 *
 * The way leads from the thread's Task to its capability and its call into Haskell. The threaded
 * runtime keeps the Task in thread-local storage. The other has one capability, which is known
 * from the first call that finds it in a register or on the stack. Each structure points back to
 * the one before, so a runtime that is laid out otherwise gives GHC_UNKNOWN.
 */
#pragma once

#include "ghc/owner.h"

enum ghc_doing {
    GHC_UNKNOWN, /* not one of the runtime's threads, or not yet shown to be */
    GHC_RUNNING, /* a Haskell thread, or its unsafe foreign call */
    GHC_SAFE_CALL,
    GHC_COLLECTING,
    GHC_SCHEDULING, /* the runtime's, and none of those: it may be idle */
};

struct ghc_current {
    __u64 tso; /* this and `id` are set with GHC_RUNNING and GHC_SAFE_CALL */
    __u64 id;
    __u64 table;      /* the register table of the capability that it holds, or 0 */
    __u64 outer_call; /* in a callback, the struct ghc_call of its caller; else 0 */
};

/*
 * From rts/Capability.h and rts/Task.h, in bytes. They are the same in GHC 8.10 to 9.12. A Task's
 * capability is at TASK_CAPABILITY_THREADED, or a word further where a condition names its clock.
 */
#define RUNNING_TASK_AFTER_RET 16
#define TASK_SEARCH_INTERVAL_NS 1000000
#define STACK_WORDS_SEARCHED 256
#define CAPABILITY_ALIGNMENT 64
#define SCHEDULER_STACK_BYTES 65536

#define USER_REGISTER(task, name) user_register(task, __builtin_offsetof(struct registers, name))

struct ghc_task_links {
    __u64 capability;
    __u64 call;
};

/* An InCall. */
struct ghc_call {
    __u64 bound_tso;
    __u64 suspended_tso;
    __u64 unused[3];
    __u64 task;
    __u64 outer;
};

/* The end of a register table, and what follows it in the capability. */
struct ghc_holding {
    __u64 ret;
    __u64 number;
    __u64 task;
    bool in_haskell;
};

static __always_inline __u64 user_register(struct task_struct *task, __u32 offset)
{
    __u64 value = 0;

    bpf_probe_read_kernel(&value, sizeof(value), (char *)bpf_task_pt_regs(task) + offset);
    return value;
}

static __always_inline __u64 ghc_word(__u64 address)
{
    __u64 word;

    return read_word(address, &word) ? word : 0;
}

static __always_inline __u64 ghc_table_holder(const struct ghc_layout *layout, __u64 table)
{
    return ghc_word(table + layout->reg_ret + RUNNING_TASK_AFTER_RET);
}

/* A new OS thread inherits its creator's BaseReg, but not its Sp. */
static __always_inline bool ghc_runs_on(const struct ghc_layout *layout, __u64 table, __u64 sp)
{
    __u64 stack = ghc_word(ghc_stack_field(layout, ghc_word(table + layout->reg_current_tso)));

    return sp - ghc_chunk_start(layout, stack) <
           8ULL * (__u32)ghc_word(stack + layout->array_length);
}

/* The Task of the non-threaded runtime begins with its capability. */
static __always_inline bool ghc_is_sole_table(__u64 table, __u32 reg_ret)
{
    __u64 holder = ghc_word(table + reg_ret + RUNNING_TASK_AFTER_RET);

    return holder && ghc_word(holder) == table - GHC_CAPABILITY_TABLE;
}

/* These two are global, so that the verifier checks them once. They return the table, or 0. */
__noinline __u64 ghc_as_sole_table(__u64 pointer, __u32 reg_ret)
{
    if (pointer % CAPABILITY_ALIGNMENT == 0)
        pointer += GHC_CAPABILITY_TABLE;
    return pointer % CAPABILITY_ALIGNMENT == GHC_CAPABILITY_TABLE &&
                   ghc_is_sole_table(pointer, reg_ret)
               ? pointer
               : 0;
}

/* C code that has a use for BaseReg's register saves it on the stack. */
__noinline __u64 ghc_find_sole_table(__u64 base_register, __u64 sp, __u32 reg_ret)
{
    __u64 table = ghc_as_sole_table(base_register, reg_ret);

    for (__u32 word = 0; !table && word < STACK_WORDS_SEARCHED; word++) {
        __u64 pointer;

        if (!read_word(sp + 8 * word, &pointer))
            break;
        table = ghc_as_sole_table(pointer, reg_ret);
    }
    return table;
}

static __always_inline __u64 ghc_note_sole(struct process_state *process, struct task_struct *task,
                                           __u64 table)
{
    process->sole_table = table;
    process->sole_tid = task->pid;
    WRITE_ONCE(process->sole_epoch, process->epoch);
    return ghc_table_holder(&process->layout, table);
}

/* The current thread's Task, or 0. */
static __noinline __u64 ghc_task_find(struct process_state *process, struct task_struct *task)
{
    __u64 base = thread_base(task), table, found, now_ns;

    if (process->task_pointer_epoch == process->epoch && process->task_pointer_distance) {
        found = ghc_word(task_pointer_at(base, process->task_pointer_distance));
        return ghc_is_own_task(base, found) ? found : 0;
    }
    if (process->sole_epoch == process->epoch && process->sole_tid == task->pid)
        return ghc_table_holder(&process->layout, process->sole_table);

    table = USER_REGISTER(task, GHC_BASE);
    if (ghc_is_sole_table(table, process->layout.reg_ret) &&
        ghc_runs_on(&process->layout, table, USER_REGISTER(task, GHC_SP)))
        return ghc_note_sole(process, task, table);
    now_ns = bpf_ktime_get_ns();
    if (process->sole_epoch != process->epoch &&
        now_ns - process->task_searched_ns > TASK_SEARCH_INTERVAL_NS) {
        __u32 distance = ghc_find_task_pointer(base);

        process->task_searched_ns = now_ns;
        if (distance) {
            process->task_pointer_distance = distance;
            WRITE_ONCE(process->task_pointer_epoch, process->epoch);
            return ghc_word(task_pointer_at(base, distance));
        }
        /* Only the first thread cannot have inherited the pointer. */
        if (task->pid == task->tgid &&
            (found = ghc_find_sole_table(table, USER_REGISTER(task, sp), process->layout.reg_ret)))
            return ghc_note_sole(process, task, found);
    }
    /* The storage of a runtime that dlopen has loaded is out of reach. */
    found = ghc_table_holder(&process->layout, table);
    return ghc_is_own_task(base, found) ? found : 0;
}

static __always_inline bool ghc_call_read(__u64 runtime_task, __u32 offset,
                                          struct ghc_task_links *links, struct ghc_call *call)
{
    return !bpf_probe_read_user(links, sizeof(*links), (void *)(runtime_task + offset)) &&
           !bpf_probe_read_user(call, sizeof(*call), (void *)links->call) &&
           call->task == runtime_task;
}

/*
 * In the threaded collector, BaseReg's register points to the thread's own state, which begins
 * with its capability. The scheduler may point it to a variable on its stack, or into the Task.
 */
static __always_inline bool ghc_has_collector_state(struct task_struct *task, __u64 runtime_task,
                                                    __u64 capability)
{
    __u64 state = USER_REGISTER(task, GHC_BASE);

    return state - USER_REGISTER(task, sp) > SCHEDULER_STACK_BYTES &&
           state - runtime_task > TASK_CAPABILITY_THREADED + 8 && ghc_word(state) == capability;
}

/*
 * `task` must be the current one. A collection is not marked anywhere, so it is inferred: the
 * thread holds a capability and runs no Haskell, and either the last slice ended for want of heap,
 * or it serves performGC, or it has the collector's state.
 */
static __noinline enum ghc_doing ghc_current_read(struct process_state *process,
                                                  struct task_struct *task,
                                                  struct ghc_current *current)
{
    const struct ghc_layout *layout = &process->layout;
    __u64 runtime_task = layout->reg_ret ? ghc_task_find(process, task) : 0, table, tso;
    struct ghc_task_links links;
    struct ghc_holding holding;
    struct ghc_call call;
    bool holds;

    *current = (struct ghc_current){0};
    if (!runtime_task)
        return GHC_UNKNOWN;
    if (process->sole_epoch == process->epoch
            ? !ghc_call_read(runtime_task, 0, &links, &call)
            : !ghc_call_read(runtime_task, TASK_CAPABILITY_THREADED, &links, &call) &&
                  !ghc_call_read(runtime_task, TASK_CAPABILITY_THREADED + 8, &links, &call))
        return GHC_UNKNOWN;

    table = links.capability + GHC_CAPABILITY_TABLE;
    holds = !bpf_probe_read_user(&holding, sizeof(holding), (void *)(table + layout->reg_ret)) &&
            holding.task == runtime_task;
    if (holds)
        current->table = table;
    tso = call.suspended_tso;
    if (!tso && holds && holding.in_haskell)
        tso = ghc_word(table + layout->reg_current_tso);
    if (tso) {
        /* Another thread's collection may be moving the TSO of a safe call. */
        __u64 info = ghc_word(tso);

        if (info & 1)
            tso = info - 1;
        if (!ghc_is_tso(tso, true) || !read_word(tso + layout->tso_id, &current->id))
            return GHC_UNKNOWN;
        if (layout->tso_id_bytes == 4)
            current->id = (__u32)current->id;
        current->tso = tso;
        current->outer_call = call.outer;
        return call.suspended_tso ? GHC_SAFE_CALL : GHC_RUNNING;
    }
    if (holds && ((__u32)holding.ret == GHC_HEAP_OVERFLOW || (call.outer && !call.bound_tso) ||
                  (process->sole_epoch != process->epoch &&
                   ghc_has_collector_state(task, runtime_task, links.capability))))
        return GHC_COLLECTING;
    return GHC_SCHEDULING;
}
