/* SPDX-License-Identifier: MIT */
/* The programs on the scheduler's tracepoints. The Makefile adds every runtime's probes.h. */
#include <perfd/detail.h>

#include "forks.h"
#include "ghc/probes.h"
#include "native/probes.h"
#include "sleeps.h"
#include "stops.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/*
 * Figures about a whole process need its threads that never reach a probe, too. They get no state
 * here: allocating under the run queue's lock can deadlock older kernels.
 */
static __always_inline void output_cpu_change(struct hit *hit, bool known, enum record_kind kind)
{
    struct task_struct *task = hit->task;
    __u64 meters[METER_CPU + 1];
    __u32 slot;

    /* A thread's end is its last record. */
    if (!slice_processes || (task->flags & PF_EXITING))
        return;
    if (known) {
        meters[METER_TIME] = hit->thread->meters.time_ns;
        meters[METER_CPU] = hit->thread->meters.cpu_ns;
        if (!(hit->process->flags & PROCESS_SLICES))
            return;
        if (kind == RECORD_CPU_OUT && hit->thread->ghc.owner == OWNER_UNKNOWN)
            hit->thread->ghc.owner = ghc_owner_read(hit);
        output_slice(hit, kind, meters, 0, 0);
        return;
    }
    hit->process = process_of_task(task, &slot);
    if (hit->process && (hit->process->flags & PROCESS_SLICES) && hit->process->epoch &&
        hit->process->wake_bytes) {
        struct usage_record slice =
            slice_record(task, kind, task_id(task), bpf_ktime_get_ns(), task->se.sum_exec_runtime);
        __u64 name[COMM_BYTES / 8];

        if (kind == RECORD_CPU_OUT && bpf_get_current_comm(name, sizeof(name)) == 0)
            slice.values[USAGE_NAME] = name[0];
        if (kind == RECORD_CPU_OUT)
            slice.values[USAGE_OWNER] = ghc_owner_read(hit);
        output_slice_record(hit->process, slot, &slice);
    }
}

/* The class of detail that needs the thread's switches. Figures of a whole process need them all.
 */
static __always_inline __u64 switch_place(const struct hit *hit)
{
    if (hit->process->flags & PROCESS_SLICES)
        return 0;
    return hit->process->layout.reg_current_tso && !is_followed(&hit->thread->following)
               ? spending_place(DETAIL_SLICES)
               : spending_place(DETAIL_SWITCHES);
}

/*
 * Returns whether this switch of a known thread is left out. Its meters are then stale, and their
 * next reading mends them. A slice that is still open and a stop are seen to their ends.
 */
static __always_inline bool switch_skip(struct hit *hit)
{
    struct os_thread *thread = hit->thread;

    if (!(READ_ONCE(hit->process->missing_detail) << 1 >> switch_place(hit) & 1) ||
        thread->ghc.running || thread->stopped || stop_is_due(hit))
        return false;
    thread->meters.skipped = true;
    thread->ghc.polling = false;
    thread->absence.from_ns = thread->cost.share = 0;
    return true;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct hit hit = {.task = (struct task_struct *)arguments[1]};
    bool known = thread_find(&hit);
    __u64 began_ns = 0;

    if (known && !switch_skip(&hit)) {
        __u64 since_ns = hit.thread->meters.time_ns;

        meters_leave(&hit);
        cost_switch_out(&hit, since_ns);
        stop_switch_out(&hit);
        ghc_leave_stale_slice(&hit);
        output_switch_progress(&hit, 0);
        ghc_wait_switch_out(&hit);
        sleep_begin(&hit, hit.task->__state && ghc_runs_followed(&hit));
        began_ns = hit.thread->meters.time_ns;
    }
    output_cpu_change(&hit, known, RECORD_CPU_OUT);
    if (began_ns)
        cost_spend_since(&hit, began_ns, switch_place(&hit));

    hit.task = (struct task_struct *)arguments[2];
    known = thread_find(&hit);
    if (known && switch_skip(&hit))
        return 0;
    if (known) {
        meters_enter(&hit, false);
        stop_switch_in(&hit);
        sleep_end(&hit);
        output_switch_progress(&hit, RUNS);
    }
    ghc_wait_switch_in(&hit, known);
    output_cpu_change(&hit, known, RECORD_CPU_IN);
    if (known) {
        __u64 now_ns = cost_spend_since(&hit, hit.thread->meters.time_ns, switch_place(&hit));

        cost_switch_in(&hit, began_ns ?: hit.thread->meters.time_ns, now_ns);
    }
    return 0;
}

/* Some switches never reach on_switch. Where the kernel has it, this comes right after them. */
SEC("tp_btf/sched_exit_tp")
int on_switched(void *arguments)
{
    struct hit hit = {.task = bpf_get_current_task_btf()};

    if (thread_find(&hit) && !meters_current(&hit, task_switches(hit.task)) && !switch_skip(&hit)) {
        meters_count_miss(&hit);
        meters_enter(&hit, false);
        stop_switch_in(&hit);
        sleep_end(&hit);
        output_switch_progress(&hit, RUNS);
        ghc_wait_switch_in(&hit, true);
        output_cpu_change(&hit, true, RECORD_CPU_IN);
    }
    return 0;
}

SEC("perf_event")
int on_tick(void *context)
{
    on_ghc_tick();
    return 0;
}

/* The child has yet to run, so its meters are all 0. */
static __always_inline bool follow_child(struct hit *hit, struct task_struct *task, __u32 tid,
                                         __u64 now_ns)
{
    struct os_thread *child =
        bpf_task_storage_get(&os_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!child)
        return false;
    child->slot = hit->thread->slot;
    child->tid = tid;
    child->following.forked = true;
    child->meters.time_ns = child->meters.queue_base_ns = now_ns;
    child->epoch = hit->thread->epoch;
    return true;
}

/* Without slices, an OS thread can run a followed Haskell thread and never hit a probe. */
static __always_inline bool adopt_unprobed(struct hit *hit)
{
    __u32 slot, epoch;

    hit->process = process_of_task(hit->task, &slot);
    if (!hit->process || !(hit->process->missing_detail & DETAIL_SLICES))
        return false;
    epoch = READ_ONCE(hit->process->epoch);
    return epoch && thread_adopt(hit, slot, epoch);
}

/* A thread that C code makes in a Haskell thread's foreign call is the child of both. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct task_struct *child = (struct task_struct *)arguments[1];
    struct hit hit = {.task = (struct task_struct *)arguments[0]};
    __u64 caller, now_ns;
    __u32 tid;

    /* io_uring's workers are threads too, but serve the whole process. */
    if (child->tgid != hit.task->tgid || (child->flags & PF_IO_WORKER) ||
        !(thread_find(&hit) || adopt_unprobed(&hit)))
        return 0;
    if (hit.thread->ghc.starts_worker) {
        hit.thread->ghc.starts_worker = false;
        return 0;
    }
    caller = ghc_followed_caller(&hit);
    if (!caller && !is_followed(&hit.thread->following))
        return 0;
    now_ns = bpf_ktime_get_ns();
    tid = task_id(child);
    if (!follow_child(&hit, child, tid, now_ns)) {
        count_lost_fork(hit.process);
        return 0;
    }
    if (caller)
        output_fork(&hit, caller - 1, tid, FROM_HASKELL, now_ns);
    if (is_followed(&hit.thread->following))
        output_fork(&hit, hit.thread->tid, tid, 0, now_ns);
    hit.thread->cost.cpu_ns += lesser(bpf_ktime_get_ns() - now_ns, PROGRAM_NS_MAX);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(void *arguments)
{
    __u32 slot;
    struct process_state *process = process_of_task(bpf_get_current_task_btf(), &slot);

    if (!process)
        return 0;
    process->epoch = 0;
    process->blind_ns = bpf_ktime_get_ns();
    ask_attention(process, slot, ATTENTION_EXEC);
    return 0;
}

/* What a child did before a rule could attach to it is unknown, but not that there was one. */
static __always_inline void count_unseen_child(struct task_struct *task)
{
    struct process_state *parent;
    __u32 slot;

    if (task->signal->live.counter != 0 || !(task->group_leader->flags & PF_FORKNOEXEC))
        return;
    parent = process_of_task(task->real_parent, &slot);
    if (parent)
        __sync_fetch_and_add(&parent->unseen_children, 1);
}

SEC("tp_btf/sched_process_exit")
int on_exit(void *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct {
        struct usage_record usage;
        char name[COMM_BYTES];
    } end = {.usage.record = {
                 .kind = RECORD_THREAD_END, .value_count = USAGE_MAX, .text_bytes = COMM_BYTES}};
    __u64 *values = end.usage.values;
    struct hit hit = {.task = task};
    bool followed;
    __u32 slot;
    struct process_state *process = process_of_task(task, &slot);

    if (!process || !process->generation)
        count_unseen_child(task);
    if (!process)
        return 0;
    on_ghc_worker_exit(task);
    end.usage.record.thread = task_id(task);
    values[USAGE_TIME] = bpf_ktime_get_ns();
    values[USAGE_CPU] = task->se.sum_exec_runtime;
    values[USAGE_SLICES] = bpf_core_field_exists(task->sched_info) ? task->sched_info.pcount : 0;
    values[USAGE_USER] = task->utime;
    values[USAGE_SYSTEM] = task->stime;
    bpf_get_current_comm(end.name, sizeof(end.name));
    __sync_fetch_and_add(&process->exited_cpu_ns, values[USAGE_CPU]);
    followed = thread_find(&hit) && is_followed(&hit.thread->following);
    /* The kernel's total can be a tick old. */
    if (followed && meters_read(&hit))
        values[USAGE_CPU] = hit.thread->values[METER_CPU];
    if (process->wake_bytes && !output(process, slot, &end, sizeof(end))) {
        __sync_fetch_and_add(&process->lost_records, 1);
        if (followed)
            count_lost_fork(process);
    }

    if (task->signal->live.counter == 0) {
        process->end_ns = values[USAGE_TIME];
    } else if (end.usage.record.thread == process->anchor_tid &&
               !(task->signal->flags & SIGNAL_GROUP_EXIT)) {
        process->blind_ns = values[USAGE_TIME];
        ask_attention(process, slot, ATTENTION_ANCHOR);
    }
    return 0;
}
