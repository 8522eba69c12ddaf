/*
 * Why an OS thread was off its CPU: the system call in which it slept, which its saved registers
 * show at the switch, and a cgroup's limit that kept it from coming back.
 */
#pragma once

#include <perfd/system_calls.h>

#include "forks.h"
#include "meters.h"
#include "targets.h"

#define SLEEP_NS_MIN 20000
#define THROTTLE_NS_MIN 200000
#define CGROUP_DEPTH_MAX 8

struct throttling {
    __u64 total_ns;  /* of all CPUs */
    __u64 refill_ns; /* the last time that a group which has been throttled got a new quota */
};

/* Of the task's cgroup and those above it. */
static __always_inline struct throttling throttling_read(struct task_struct *task)
{
    struct throttling throttling = {0};
    struct task_group *group = NULL;

    if (!bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
        return throttling;
    group = task->se.cfs_rq->tg;
    /* The root has no limit. */
#pragma unroll
    for (int depth = 0; depth < CGROUP_DEPTH_MAX; depth++) {
        struct task_group *parent = group->parent;
        __u64 throttled_ns, refill_ns;

        if (!parent)
            break;
        throttled_ns = group->cfs_bandwidth.throttled_time;
        refill_ns = group->cfs_bandwidth.period_timer._softexpires - group->cfs_bandwidth.period;
        throttling.total_ns += throttled_ns;
        /* Without a branch, of which the verifier would follow every combination. */
        refill_ns &= (__s64)-throttled_ns >> 63;
        refill_ns -= throttling.refill_ns;
        throttling.refill_ns += refill_ns & ~((__s64)refill_ns >> 63);
        group = parent;
    }
    return throttling;
}

static __always_inline __u64 pauses_so_far_ns(const struct process_state *process, __u64 now_ns)
{
    __u64 begun_ns = READ_ONCE(process->gc_begun_ns);

    return process->gc_ns + (begun_ns ? less(now_ns, begun_ns) : 0);
}

/* The descriptor that a system call waits for plus 1, or 0. */
__noinline int sleep_descriptor(__u64 number, __u64 first, __u64 second)
{
    int descriptor;

#define SAME_CALL(name) || number == __NR_##name
    if (false SYSTEM_CALL_ROWS(SAME_CALL, METRIC_SKIP, METRIC_SKIP))
        descriptor = first;
    else if (!(false SYSTEM_CALL_ROWS(METRIC_SKIP, SAME_CALL, METRIC_SKIP)) || (__u32)second != 1 ||
             bpf_probe_read_user(&descriptor, sizeof(descriptor), (void *)first))
        return 0;
    return descriptor < 0 ? 0 : descriptor + 1;
}

/* After meters_leave. `in_slice` says that it runs a followed Haskell thread. */
static __noinline void sleep_begin(struct hit *hit, bool in_slice)
{
    struct os_thread *thread = hit->thread;
    struct absence *absence = &thread->absence;
    __u64 *values = absence->sleep.values, number;
    const struct registers *registers;
    __u32 descriptor;

    absence->from_ns = thread->meters.time_ns;
    absence->throttled_ns = throttling_read(hit->task).total_ns;
    absence->of_haskell = absence->of_itself = false;
    if (!(hit->task->__state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)) ||
        hit->task->nvcsw == thread->meters.voluntary || (hit->task->flags & PF_EXITING) ||
        thread->stopped || !(in_slice || is_followed(&thread->following)))
        return;
    registers = (struct registers *)bpf_task_pt_regs(hit->task);
    number = (__u32)READ_ONCE(registers->system_call);
    /* It is -1 in a page fault. */
    values[WAITED_SYSCALL] = (__u32)(number + 1);
    descriptor = sleep_descriptor(number, READ_ONCE(registers->system_call_arg1),
                                  READ_ONCE(registers->arg2));
    values[WAITED_DESCRIPTOR] = descriptor;
    absence->sleep.target.kind = TARGET_NONE;
    if (descriptor)
        target_read(&absence->sleep.target, descriptor - 1);
    absence->gc_ns = pauses_so_far_ns(hit->process, absence->from_ns);
    absence->of_haskell = in_slice;
    absence->of_itself = is_followed(&thread->following);
}

__noinline int output_sleep(struct process_state *process, struct os_thread *thread, __u64 from_ns,
                            __u64 slept_ns)
{
    struct wait_record *sleep;

    if (!process || !thread)
        return 0;
    sleep = &thread->absence.sleep;
    sleep->record.kind = RECORD_SLEEP;
    sleep->values[WAITED_FROM] = from_ns;
    sleep->values[WAITED_UNTIL] = from_ns + slept_ns;
    sleep->values[WAITED_CAUSE] = WAIT_BLOCKED_FOREIGN;
    sleep->values[WAITED_NS] = slept_ns;
    sleep->values[WAITED_WAKER] = 0;
    sleep->values[WAITED_PAUSED_NS] =
        less(pauses_so_far_ns(process, from_ns + slept_ns), thread->absence.gc_ns);
    if (thread->absence.of_haskell) {
        sleep->record.thread = thread->ghc.running - 1;
        sleep->values[WAITED_KIND] = THREAD_HASKELL;
        output_wait(process, thread->slot, sleep, SHARE_EXPLANATION);
    }
    if (thread->absence.of_itself) {
        sleep->record.thread = thread->tid;
        sleep->values[WAITED_KIND] = THREAD_OS;
        output_wait(process, thread->slot, sleep, SHARE_EXPLANATION);
    }
    return 0;
}

/*
 * A thread that could run from `ready_ns` on was throttled if its groups' total has grown, up to
 * their new quota.
 */
__noinline int output_throttle(struct process_state *process, const struct os_thread *thread,
                               const struct throttling *throttling, __u64 ready_ns)
{
    struct {
        struct record record;
        __u64 times_ns[2];
    } throttle = {{.kind = RECORD_THROTTLE, .value_count = 2}};
    __u64 until_ns, held_ns;

    if (!process || !thread || !throttling)
        return 0;
    until_ns = lesser(throttling->refill_ns, thread->meters.time_ns);
    held_ns =
        lesser(less(until_ns, ready_ns), less(throttling->total_ns, thread->absence.throttled_ns));
    throttle.times_ns[0] = until_ns - held_ns;
    throttle.times_ns[1] = until_ns;
    if (held_ns)
        output_within(process, thread->slot, &throttle, sizeof(throttle), SHARE_EXPLANATION);
    return 0;
}

/* Once the meters know that the thread has a CPU again. */
static __noinline void sleep_end(struct hit *hit)
{
    struct os_thread *thread = hit->thread;
    struct task_struct *task = hit->task;
    __u64 from_ns = __sync_lock_test_and_set(&thread->absence.from_ns, 0), slept_ns;

    if (!from_ns)
        return;
    slept_ns = blocked_total_ns(task, &thread->meters) - thread->meters.blocked_ns;
    slept_ns = less(slept_ns, task_queued_ns(task));
    if (slept_ns >= SLEEP_NS_MIN && (thread->absence.of_haskell || thread->absence.of_itself))
        output_sleep(hit->process, thread, from_ns, slept_ns);
    if (less(thread->meters.time_ns, from_ns + slept_ns) >= THROTTLE_NS_MIN) {
        struct throttling throttling = throttling_read(task);

        output_throttle(hit->process, thread, &throttling, from_ns + slept_ns);
    }
}

/* At a probe, should BPF have missed the switch that brought the thread back. */
static __always_inline void sleep_end_late(struct hit *hit)
{
    if (!READ_ONCE(hit->thread->absence.from_ns))
        return;
    if (!meters_current(hit, task_switches(hit->task)))
        meters_mend(hit);
    sleep_end(hit);
}
