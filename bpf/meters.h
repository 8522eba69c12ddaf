/*
 * An OS thread's meters. The scheduler's programs advance them at each context switch, and a
 * marker adds what has passed since. The task's own count of switches tells whether they are
 * current, so a switch that BPF missed is noticed, and so is one in the middle of a reading.
 */
#pragma once

#include "cost.h"

#define READ_ATTEMPTS 3
#define TICK_NS_MAX 10000000

static __always_inline __u64 task_switches(struct task_struct *task)
{
    return READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw);
}

/* Never 0. It changes at each switch of the current task, and with each gain of task_stolen. */
static __always_inline __u64 task_stamp(struct task_struct *task)
{
    __u64 stamp = task_switches(task) + 1;

    if (bpf_core_field_exists(task->se.cfs_rq))
        stamp += READ_ONCE(task->se.cfs_rq->rq->clock);
    return stamp;
}

static __always_inline __u64 task_run_delay_ns(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0;
}

/* In the switch to `task`: its wait for the CPU, which run_delay still lacks. */
static __always_inline __u64 task_queued_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->sched_info) || !bpf_core_field_exists(task->se.cfs_rq) ||
        !task->sched_info.last_queued)
        return 0;
    return less(task->se.cfs_rq->rq->clock, task->sched_info.last_queued);
}

static __always_inline struct stolen task_stolen(struct task_struct *task)
{
    struct stolen stolen = {0};
    __u64 billed_ns;
    struct rq *rq;

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return stolen;
    rq = task->se.cfs_rq->rq;
    if (bpf_core_field_exists(rq->prev_steal_time_rq))
        stolen.reported_ns += rq->prev_steal_time_rq;
    if (bpf_core_field_exists(rq->prev_irq_time))
        stolen.reported_ns += rq->prev_irq_time;
    /* The kernel writes these two in the other order. */
    billed_ns = READ_ONCE(rq->clock_task);
    stolen.withheld_ns = READ_ONCE(rq->clock) - billed_ns;
    return stolen;
}

static __always_inline void counter_read(__u32 id, struct counter_reading *reading)
{
    __u64 index = id * cpu_slots + bpf_get_smp_processor_id();

    if (has_counter_times) {
        struct bpf_perf_event_value value;

        reading->valid = bpf_perf_event_read_value(&counters, index, &value, sizeof(value)) == 0;
        reading->value = value.counter;
        reading->enabled_ns = value.enabled;
        reading->running_ns = value.running;
    } else {
        reading->value = bpf_perf_event_read(&counters, index);
        reading->valid = (__s64)reading->value >= 0;
        reading->enabled_ns = reading->running_ns = 0;
    }
}

/*
 * The counter functions are global so that the verifier checks each once, not once per path.
 * That is why they test their pointers.
 */
struct counter_totals {
    __u64 values[2 * PROCESS_COUNTERS_MAX];
};

__noinline int counters_mark(const struct process_state *process, struct os_meters *meters)
{
    if (!process || !meters)
        return 0;
    for (__u32 i = 0; i < PROCESS_COUNTERS_MAX && i < process->counter_count; i++)
        counter_read(process->counter_ids[i], &meters->base[i]);
    return 0;
}

/* Adds what the counters gained in the `ran_ns` since counters_mark. `totals` may be in `meters`.
 */
__noinline int counters_total(const struct process_state *process, const struct os_meters *meters,
                              struct counter_totals *totals, __u64 ran_ns)
{
    if (!process || !meters || !totals)
        return 0;
    for (__u32 i = 0; i < PROCESS_COUNTERS_MAX && i < process->counter_count; i++) {
        const struct counter_reading *base = &meters->base[i];
        struct counter_reading now;
        __u64 gain = 0, uncounted_ns = ran_ns;

        /* A CPU's counter gains these during the switch, so it loses one that BPF missed. */
        if (process->migration_counters >> i & 1) {
            totals->values[2 * i] = bpf_get_current_task_btf()->se.nr_migrations;
            totals->values[2 * i + 1] = 0;
            continue;
        }
        counter_read(process->counter_ids[i], &now);
        /* The counter of a CPU that has been offline still reads, but all of it stands still. */
        if (now.valid && base->valid && now.value >= base->value &&
            (!has_counter_times || now.enabled_ns > base->enabled_ns)) {
            gain = now.value - base->value;
            uncounted_ns =
                less(now.enabled_ns - base->enabled_ns, now.running_ns - base->running_ns);
        }
        totals->values[2 * i] = meters->counters[2 * i] + gain;
        totals->values[2 * i + 1] = meters->counters[2 * i + 1] + uncounted_ns;
    }
    return 0;
}

__noinline int counters_skip(struct os_meters *meters, __u64 ran_ns)
{
    if (!meters)
        return 0;
    for (__u32 i = 0; i < PROCESS_COUNTERS_MAX; i++)
        meters->counters[2 * i + 1] += ran_ns;
    return 0;
}

/* The kernel adds a wait for a CPU to run_delay only after the switch, so this is read late. */
static __always_inline __u64 blocked_total_ns(struct task_struct *task,
                                              const struct os_meters *meters)
{
    return meters->blocked_ns +
           less(meters->slept_ns, task_run_delay_ns(task) - meters->run_delay_ns);
}

static __always_inline __u64 slice_cpu_ns(struct task_struct *task, const struct os_meters *meters,
                                          __u64 now_ns)
{
    struct stolen stolen = task_stolen(task);

    return less(now_ns - meters->time_ns,
                lesser(stolen.reported_ns - meters->stolen.reported_ns,
                       less(stolen.withheld_ns, meters->stolen.withheld_ns)));
}

static __always_inline void meters_count_miss(struct hit *hit)
{
    if (!hit->thread->meters.skipped)
        __sync_fetch_and_add(&hit->process->missed_switches, 1);
}

/* The thread has been on this CPU since `since_ns`, after `off_ns` without one. */
static __always_inline void meters_resume(struct hit *hit, __u64 switches, __u64 since_ns,
                                          __u64 off_ns)
{
    struct os_meters *meters = &hit->thread->meters;

    if (hit->task->nvcsw != meters->voluntary) {
        meters->queue_base_ns =
            since_ns - off_ns - meters->cpu_ns - meters->blocked_ns - meters->slept_ns;
        meters->slept_ns += off_ns;
    }
    if (meters->skipped)
        meters->queue_base_ns = 0;
    meters->skipped = false;
    meters->voluntary = hit->task->nvcsw;
    meters->time_ns = since_ns;
    meters->stolen = task_stolen(hit->task);
    counters_mark(hit->process, meters);
    meters->on_cpu = true;
    WRITE_ONCE(meters->switches, switches);
}

/*
 * Starts a slice. If the thread has run unseen, the kernel's total says for how long, to within
 * a tick, and that time is marked as not counted.
 */
static __noinline void meters_enter(struct hit *hit, bool partial)
{
    struct os_meters *meters = &hit->thread->meters;
    struct task_struct *task = hit->task;
    __u64 switches = task_switches(task), now_ns = bpf_ktime_get_ns();
    __u64 cpu_ns = task->se.sum_exec_runtime + meters->cpu_offset_ns;
    __u64 unseen_ns = less(cpu_ns, meters->cpu_ns);

    if (unseen_ns)
        counters_skip(meters, unseen_ns);
    meters->cpu_ns += unseen_ns;
    meters->partial = partial;
    meters_resume(hit, switches, now_ns, less(now_ns - meters->time_ns, unseen_ns));
}

/*
 * For a thread that is found on a CPU without having been seen to get it. If only that switch was
 * missed, the scheduler's own note says when it was, and only the counters lack that time.
 */
static __noinline void meters_mend(struct hit *hit)
{
    struct os_meters *meters = &hit->thread->meters;
    struct task_struct *task = hit->task;
    __u64 switches = task_switches(task), now_ns = bpf_ktime_get_ns();
    __u64 billed_ns = less(task->se.sum_exec_runtime + meters->cpu_offset_ns, meters->cpu_ns);
    __u64 arrival_ns = 0;

    meters_count_miss(hit);
    if (bpf_core_field_exists(task->sched_info) && bpf_core_field_exists(task->se.cfs_rq))
        arrival_ns = task->sched_info.last_arrival + meters->clock_skew_ns;
    /* The two clocks drift apart during a long sleep, so the kernel's total must bear it out. */
    if (meters->on_cpu || meters->switches != switches || arrival_ns < meters->time_ns ||
        arrival_ns > now_ns || now_ns - arrival_ns > billed_ns + TICK_NS_MAX) {
        meters_enter(hit, true);
        return;
    }
    if (now_ns - arrival_ns < billed_ns)
        arrival_ns = now_ns - billed_ns;
    counters_skip(meters, now_ns - arrival_ns);
    meters->partial = false;
    meters_resume(hit, switches, arrival_ns, less(arrival_ns, meters->time_ns));
}

/* Ends a slice. The kernel's total of CPU time is exact here, and replaces the estimate. */
static __noinline void meters_leave(struct hit *hit)
{
    struct os_meters *meters = &hit->thread->meters;
    struct task_struct *task = hit->task;
    __u64 switches = task_switches(task), now_ns = bpf_ktime_get_ns();
    __u64 kernel_ns = task->se.sum_exec_runtime;

    if (meters->on_cpu && meters->switches + 1 == switches) {
        __u64 ran_ns = slice_cpu_ns(task, meters, now_ns);

        counters_total(hit->process, meters, (struct counter_totals *)meters->counters, ran_ns);
        /* The kernel's total was stale when this slice was first seen: keep the estimate. */
        if (meters->partial)
            meters->cpu_offset_ns = meters->cpu_ns + ran_ns - kernel_ns;
    } else {
        __u64 unseen_ns = less(kernel_ns + meters->cpu_offset_ns, meters->cpu_ns);

        meters_count_miss(hit);
        counters_skip(meters, unseen_ns);
        if (task->nvcsw != meters->voluntary)
            meters->slept_ns += less(now_ns - meters->time_ns, unseen_ns);
    }
    meters->blocked_ns = blocked_total_ns(task, meters);
    meters->slept_ns = 0;
    meters->run_delay_ns = task_run_delay_ns(task);
    meters->cpu_ns = kernel_ns + meters->cpu_offset_ns;
    meters->time_ns = now_ns;
    if (bpf_core_field_exists(task->se.cfs_rq))
        meters->clock_skew_ns = now_ns - task->se.cfs_rq->rq->clock;
    meters->on_cpu = meters->skipped = false;
    WRITE_ONCE(meters->switches, switches);
}

static __always_inline void meters_begin(struct hit *hit)
{
    struct os_meters *meters = &hit->thread->meters;

    meters->cpu_offset_ns = 0;
    meters->cpu_ns = hit->task->se.sum_exec_runtime;
    meters->voluntary = hit->task->nvcsw;
    meters->slept_ns = 0;
    meters->run_delay_ns = task_run_delay_ns(hit->task);
    meters_enter(hit, true);
    /* A new thread that has never slept has queued for all that the kernel has counted. */
    meters->queue_base_ns =
        hit->task->start_time > hit->process->epoch_ns && !meters->voluntary
            ? meters->time_ns - meters->cpu_ns - meters->blocked_ns - meters->run_delay_ns
            : 0;
}

static __always_inline bool meters_current(struct hit *hit, __u64 switches)
{
    return READ_ONCE(hit->thread->meters.on_cpu) &&
           READ_ONCE(hit->thread->meters.switches) == switches;
}

/* All but the perf counters. Gives the CPU time of the slice so far. */
static __always_inline __u64 meters_fill(struct hit *hit, __u64 switches, __u64 now_ns)
{
    struct os_thread *thread = hit->thread;
    struct os_meters *meters = &thread->meters;
    struct task_struct *task = hit->task;
    __u64 *values = thread->values, ran_ns = slice_cpu_ns(task, meters, now_ns);

    values[METER_TIME] = now_ns;
    values[METER_QUEUE_BASE] = meters->queue_base_ns;
    values[METER_CPU] = meters->cpu_ns + ran_ns;
    values[METER_BLOCKED] = blocked_total_ns(task, meters);
    values[METER_FAULTS] = task->min_flt + task->maj_flt;
    values[METER_SWITCHES] = switches;
    values[METER_LOST_FORKS] = hit->process->lost_forks;
    values[METER_PROBE_CPU] = cost_read(hit, now_ns);
    values[METER_PROBE_WAIT] = thread->cost.wait_ns;
    barrier();
    return ran_ns;
}

/* Global, like the counter functions. */
__noinline int meters_read_anew(struct process_state *process, struct os_thread *thread)
{
    struct hit current = {bpf_get_current_task_btf(), process, thread}, *hit = &current;

    if (!process || !thread)
        return false;
        /* Before Linux 6.7 the verifier refuses this loop as clang lays it out. */
#pragma unroll
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        __u64 switches = task_switches(hit->task), ran_ns;

        if (!meters_current(hit, switches))
            meters_mend(hit);
        ran_ns = meters_fill(hit, switches, bpf_ktime_get_ns());
        if (hit->process->counter_count)
            counters_total(hit->process, &hit->thread->meters,
                           (struct counter_totals *)&hit->thread->values[METER_COUNTERS], ran_ns);
        barrier();
        if (task_switches(hit->task) == switches)
            return true;
    }
    return false;
}

/*
 * Puts the current thread's meters into the values of its record. A probe's first reading takes
 * the time that cost.h has, unless something has come between. Perf counters are read as of now,
 * so they need the clock as of now.
 */
static __always_inline bool meters_read_inline(struct hit *hit)
{
    struct os_thread *thread = hit->thread;
    __u64 stamp = thread->cost.stamp, now_ns = thread->cost.until_ns;
    __u64 switches = task_switches(hit->task);

    thread->cost.stamp = 0;
    if (stamp && meters_current(hit, switches) && now_ns >= thread->meters.time_ns &&
        !hit->process->counter_count) {
        meters_fill(hit, switches, now_ns);
        if (task_stamp(hit->task) == stamp)
            return true;
    }
    return meters_read_anew(hit->process, thread);
}

/* For all but markers, since each copy is code to keep in the caches. */
static __noinline bool meters_read(struct hit *hit)
{
    return meters_read_inline(hit);
}
