/* SPDX-License-Identifier: MIT */
/* The programs: one per runtime for uprobes, and those on the scheduler's tracepoints. */
#include "native.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* `delayed` is the slot of a process under a causal profile, or else 0. */
static __always_inline int go_on(struct registers *registers, void *programs, __u32 delayed)
{
    if (delayed)
        bpf_tail_call(registers, programs, delayed);
    return 0;
}

/*
 * A program is loaded for either perf uprobes or uprobe_multi links, so each comes twice. It must
 * return 0: a perf uprobe would record anything else, and a link would remove the probe.
 */
#define PROBE_PROGRAMS(runtime)                                                                    \
    SEC("uprobe") int runtime##_perf(struct registers *registers)                                  \
    {                                                                                              \
        return go_on(registers, &delays_perf, on_##runtime##_probe(registers));                    \
    }                                                                                              \
    SEC("uprobe") int runtime##_multi(struct registers *registers)                                 \
    {                                                                                              \
        return go_on(registers, &delays_multi, on_##runtime##_probe(registers));                   \
    }

PROBE_PROGRAMS(native)

#if defined(__TARGET_ARCH_x86)
#include "ghc.h"
PROBE_PROGRAMS(ghc)
#endif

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
        if (hit->process->flags & PROCESS_SLICES)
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
        output_slice_record(hit->process, slot, &slice);
    }
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct hit hit = {.task = (struct task_struct *)arguments[1]};
    bool known = thread_find(&hit);

    if (known)
        meters_leave(&hit);
    output_cpu_change(&hit, known, RECORD_CPU_OUT);

    hit.task = (struct task_struct *)arguments[2];
    known = thread_find(&hit);
    if (known)
        meters_enter(&hit, false);
    output_cpu_change(&hit, known, RECORD_CPU_IN);
    return 0;
}

/* Some switches never reach on_switch. Where the kernel has it, this comes right after them. */
SEC("tp_btf/sched_exit_tp")
int on_switched(void *arguments)
{
    struct hit hit = {.task = bpf_get_current_task_btf()};

    if (thread_find(&hit) && !meters_current(&hit, task_switches(hit.task))) {
        __sync_fetch_and_add(&hit.process->missed_switches, 1);
        meters_enter(&hit, false);
        output_cpu_change(&hit, true, RECORD_CPU_IN);
    }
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
    __u32 slot;
    struct process_state *process = process_of_task(task, &slot);

    if (!process || !process->generation)
        count_unseen_child(task);
    if (!process)
        return 0;
#if defined(__TARGET_ARCH_x86)
    on_ghc_worker_exit(task);
#endif
    end.usage.record.thread = task_id(task);
    values[USAGE_TIME] = bpf_ktime_get_ns();
    values[USAGE_CPU] = task->se.sum_exec_runtime;
    values[USAGE_SLICES] = bpf_core_field_exists(task->sched_info) ? task->sched_info.pcount : 0;
    values[USAGE_USER] = task->utime;
    values[USAGE_SYSTEM] = task->stime;
    bpf_get_current_comm(end.name, sizeof(end.name));
    __sync_fetch_and_add(&process->exited_cpu_ns, values[USAGE_CPU]);
    if (process->wake_bytes && !output(process, slot, &end, sizeof(end)))
        __sync_fetch_and_add(&process->lost_records, 1);

    if (task->signal->live.counter == 0) {
        process->end_ns = values[USAGE_TIME];
    } else if (end.usage.record.thread == process->anchor_tid &&
               !(task->signal->flags & SIGNAL_GROUP_EXIT)) {
        process->blind_ns = values[USAGE_TIME];
        ask_attention(process, slot, ATTENTION_ANCHOR);
    }
    return 0;
}
