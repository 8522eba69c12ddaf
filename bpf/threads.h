/* From a task to its traced process and its own state. */
#pragma once

#include "ghc/processor.h"
#include "meters.h"
#include "spending.h"

#define PID_LEVELS_MAX 8

/* The id that perfd knows the task by, or 0 if perfd cannot see it. */
static __noinline __u32 task_id(struct task_struct *task)
{
    struct pid *pid;
    __u32 levels;

    if (!pid_namespace)
        return task->pid;
    pid = task->thread_pid;
    levels = pid->level;
    for (__u32 level = 1; level < PID_LEVELS_MAX && level <= levels; level++) {
        struct upid *number = (struct upid *)((char *)pid + bpf_core_field_offset(pid->numbers) +
                                              level * bpf_core_type_size(struct upid));

        if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline struct process_state *process_of_task(struct task_struct *task, __u32 *slot)
{
    __u32 pid = task_id(task->group_leader);
    __u32 *found = bpf_map_lookup_elem(&slots_by_pid, &pid);
    struct process_state *process;

    if (!found)
        return NULL;
    *slot = *found;
    process = bpf_map_lookup_elem(&processes, slot);
    /* Once it has ended, its pid may be another's. */
    if (!process || (process->end_ns && task->group_leader->start_time > process->end_ns))
        return NULL;
    return process;
}

/* Gives the current task its state for this epoch, unless a look-up merely failed to find it. */
static __noinline bool thread_adopt(struct hit *hit, __u32 slot, __u32 epoch)
{
    struct os_thread *thread =
        bpf_task_storage_get(&os_threads, hit->task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    const struct ghc_newcomer *newcomer;

    if (!thread)
        return false;
    hit->thread = thread;
    if (thread->epoch == epoch)
        return true;
    thread->generation = 0;
    thread->slot = slot;
    thread->tid = task_id(hit->task);
    thread->named = thread->ghc.blocks_derivable = false;
    thread->ghc.running = thread->ghc.paused = thread->ghc.overflowed = thread->ghc.depth = 0;
    thread->ghc.sends_progress = thread->ghc.starts_worker = false;
    thread->ghc.guest = thread->ghc.sampled_era = 0;
    thread->following = (struct following){0};
    thread->cost.resumed_ns = thread->cost.cpu_ns;
    thread->cost.share = 0;
    thread->ghc.owner = OWNER_UNKNOWN;
    newcomer = &hit->process->newcomers[thread->tid % GHC_NEWCOMERS];
    thread->ghc.awake = newcomer->awake;
    if (newcomer->tid != thread->tid)
        thread->ghc.awake.time_ns = 0;
    thread->ghc.sync_ns = thread->ghc.polling = 0;
    thread->absence.from_ns = 0;
    meters_begin(hit);
    WRITE_ONCE(thread->epoch, epoch);
    return true;
}

/* For the scheduler's programs: fills `hit` if its task is traced and has its state. */
static __always_inline bool thread_find(struct hit *hit)
{
    __u32 slot;

    /* This is all that a switch costs a task that nobody traces. */
    if (!hit->task->bpf_storage)
        return false;
    hit->thread = bpf_task_storage_get(&os_threads, hit->task, NULL, 0);
    if (!hit->thread)
        return false;
    slot = hit->thread->slot;
    hit->process = bpf_map_lookup_elem(&processes, &slot);
    return hit->process && hit->thread->epoch && hit->process->epoch == hit->thread->epoch;
}

/*
 * For uprobes: fills `hit` unless the hit is to be ignored. If not, end with cost_leave.
 *
 * While perfd replaces a process's probes, two generations fire for one marker, the newer first.
 * A thread takes the newer once it is complete, and ignores the older from then on.
 */
static __always_inline bool thread_at_probe(struct hit *hit, __u64 cookie, bool is_marker)
{
    __u32 slot = COOKIE_SLOT(cookie), generation = COOKIE_GENERATION(cookie), epoch;
    __u64 stamp, began_ns;

    hit->task = bpf_get_current_task_btf();
    stamp = task_stamp(hit->task);
    began_ns = bpf_ktime_get_ns();
    hit->process = bpf_map_lookup_elem(&processes, &slot);
    if (!hit->process)
        return false;
    epoch = READ_ONCE(hit->process->epoch);
    if (!epoch || generation < epoch || generation > READ_ONCE(hit->process->generation))
        return false;
    if (is_given_up(hit->process, cookie)) {
        spend_on_hit(hit->process, cookie);
        return false;
    }

    hit->thread = bpf_task_storage_get(&os_threads, hit->task, NULL, 0);
    if (!hit->thread || hit->thread->epoch != epoch) {
        /* A vfork child shares its parent's memory, and so its probes. */
        if (task_id(hit->task->group_leader) != hit->process->pid)
            return false;
        if (!thread_adopt(hit, slot, epoch)) {
            __sync_fetch_and_add(&hit->process->gaps, 1);
            if (is_marker)
                __sync_fetch_and_add(&hit->process->lost_markers, 1);
            return false;
        }
    }
    if (generation < hit->thread->generation)
        return false;
    hit->thread->generation = generation;
    cost_enter(hit, began_ns, COOKIE_STEPPED(cookie));
    hit->thread->cost.stamp = stamp;
    hit->thread->cost.place = SPENDING_NOWHERE;
    if (COOKIE_KIND(cookie) != SITE_LOADER) {
        hit->thread->cost.place = COOKIE_CLASS(cookie);
        spend_on_hit(hit->process, cookie);
    }
    return true;
}

static __always_inline __u64 probe_operand(const struct registers *registers, __u64 cookie)
{
    /* The verifier allows only constant offsets into the registers, so all are loaded. */
    __u64 arg1 = READ_ONCE(registers->arg1), arg2 = READ_ONCE(registers->arg2);
    __u64 r1 = READ_ONCE(registers->GHC_R1), result = READ_ONCE(registers->C_RESULT);
    __u64 arg3 = READ_ONCE(registers->C_ARG3), base = READ_ONCE(registers->GHC_BASE);

    if (COOKIE_OPERAND(cookie) == OPERAND_R1)
        return r1;
    if (COOKIE_OPERAND(cookie) == OPERAND_ARG3)
        return arg3;
    if (COOKIE_OPERAND(cookie) == OPERAND_BASE)
        return base;
    if (COOKIE_OPERAND(cookie) == OPERAND_CAPABILITY_ARG1)
        return arg1 + GHC_CAPABILITY_TABLE;
    if (COOKIE_OPERAND(cookie) == OPERAND_CAPABILITY_RESULT)
        return result + GHC_CAPABILITY_TABLE;
    return COOKIE_OPERAND(cookie) == OPERAND_ARG2 ? arg2 : arg1;
}

static __always_inline __u8 call_flags(__u64 flags)
{
#if defined(__TARGET_ARCH_x86)
    return (flags >> 11 & 1) * CALL_FLAG_OVERFLOW | (flags & 1) * CALL_FLAG_CARRY |
           (flags >> 6 & 1) * CALL_FLAG_ZERO | (flags >> 7 & 1) * CALL_FLAG_SIGN |
           (flags >> 2 & 1) * CALL_FLAG_PARITY;
#else
    return flags >> 28 & 0xf;
#endif
}

static __always_inline bool is_on_signal_stack(struct task_struct *task, __u64 stack_pointer)
{
    return stack_pointer - task->sas_ss_sp < task->sas_ss_size;
}
