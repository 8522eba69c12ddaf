/*
 * Virtual time. Each thread has paid some delay, and its virtual clock is the real one less that.
 * Running the candidate counts as paying. A thread that has paid less than another owes the rest.
 */
#pragma once

#include <perfd/delays.h>

#include "stacks.h"
#include "threads.h"

/* More than this between two looks at a running thread was taken by the hypervisor. */
#define RUN_PLAUSIBLE_NS (8 * DELAY_TICK_NS)
#define CLOCK_ERROR_NS_MAX 200ULL
#define PAUSE_WORTHWHILE_NS 2000
#define PAUSE_NS_MAX 100000000
#define PAUSE_CONTENDED_NS_MAX 4000000 /* while another task waits for the CPU */
#define PAUSE_LOOPS_MAX (1 << 23)
#define TASK_DEAD 0x80
#define PRIORITY_ORDINARY 100 /* below it are real-time and deadline tasks */

const volatile __u32 target_slot;
const volatile __u32 target_pid;

/* The kernel's own names for the process, which the first tick or marker learns. */
__u32 target_tgid;
__u64 target_start_time;
__u64 target_program;
__u32 program_replaced;
__u32 threads_missed;
__u32 realtime_spared; /* such a thread has been let off a debt */
__u32 realtime_marked; /* and that one passes markers */

/*
 * The OS thread that stops the world for GHC's collector, or 0. A collection interrupts the others
 * wherever they are, so it says nothing of their order, and must not wait for their debts.
 */
__u32 collector;

__u64 serial; /* of the present experiment; its last bit chooses from the next two */
struct delay_plan plans[2];
struct delay_outcome outcomes[2];

struct delayed_thread {
    __u64 serial; /* for which paid_ns holds */
    __u64 paid_ns;
    __u64 since_ns;      /* up to which it is settled; off the CPU, when it left */
    __u64 unsampled_ns;  /* run since its last tick */
    __u64 asked_ns;      /* when it last came to a place where it can pay */
    __u64 slept_debt_ns; /* the part of its debt by which a sleep should have been longer */
    /* Its waker writes these, and it takes them up as it gets a CPU. */
    __u64 woken_ns;
    __u64 woken_serial;
    __u64 waker_paid_ns;
    __u64 woken_from_outside;
    __u64 haskell_thread; /* that it runs, plus one; or 0 */
    struct delay_clock sent;
    __u64 capability;
    __u64 last_hash;
    __u32 last_kind;
    __u32 chosen_tag; /* the candidate, if it is inside that */
    bool is_marked;
    bool on_cpu;
    bool busy; /* in a marker or a pause, which ticks and switches leave alone */
    struct delay_text text;
};

/* By the kernel's thread id. Not task storage, which cannot be made under a run queue's lock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, DELAY_THREADS_MAX);
    __type(key, __u32);
    __type(value, struct delayed_thread);
} delayed_threads SEC(".maps");

struct rq___delays {
    unsigned int nr_running;
    struct {
        unsigned int rt_nr_running;
    } rt;
    struct {
        unsigned int dl_nr_running;
    } dl;
} CORE;

struct task_struct___delays {
    int prio;
    int normal_prio; /* without what it has inherited from those that wait for its locks */
    void *dl_server;
} CORE;

static const struct delayed_thread new_delayed_thread;

static __always_inline struct delay_plan *plan_of(const struct delayed_thread *thread)
{
    return &plans[thread->serial & 1];
}

static __always_inline struct delay_outcome *outcome_of(const struct delayed_thread *thread)
{
    return &outcomes[thread->serial & 1];
}

static __always_inline bool is_target(struct task_struct *task)
{
    return target_tgid && task->tgid == target_tgid &&
           task->group_leader->start_time == target_start_time && !program_replaced;
}

/* The same for the current task, and this may learn the process's names. */
static __always_inline bool meet_target(struct task_struct *task)
{
    struct process_state *process;
    __u32 slot;

    if (!READ_ONCE(target_tgid)) {
        process = process_of_task(task, &slot);
        if (!process || slot != target_slot || process->pid != target_pid)
            return false;
        target_program = TASK_FIELD(task, self_exec_id);
        target_start_time = task->group_leader->start_time;
        __sync_val_compare_and_swap(&target_tgid, 0, task->tgid);
    }
    if (!is_target(task))
        return false;
    if (TASK_FIELD(task, self_exec_id) != target_program)
        program_replaced = true;
    return !program_replaced;
}

/* Each experiment starts with no debts. */
static __always_inline void join_experiment(struct delayed_thread *thread)
{
    __u64 present = READ_ONCE(serial);

    if (thread->serial != present) {
        thread->serial = present;
        thread->paid_ns = thread->slept_debt_ns = 0;
    }
}

/* A thread that is first seen owes nothing. */
static __noinline struct delayed_thread *thread_of(struct task_struct *task)
{
    __u32 tid = task->pid;
    struct delayed_thread *thread = bpf_map_lookup_elem(&delayed_threads, &tid);

    if (thread)
        return thread;
    bpf_map_update_elem(&delayed_threads, &tid, &new_delayed_thread, BPF_NOEXIST);
    thread = bpf_map_lookup_elem(&delayed_threads, &tid);
    if (!thread) {
        threads_missed = true;
        return NULL;
    }
    join_experiment(thread);
    thread->paid_ns = outcome_of(thread)->delay_ns;
    return thread;
}

static __always_inline bool is_delaying(const struct delayed_thread *thread, __u64 now_ns)
{
    return thread->serial == READ_ONCE(serial) && now_ns < plan_of(thread)->deadline_ns &&
           !READ_ONCE(outcome_of(thread)->ended);
}

static __always_inline __u64 debt_of(const struct delayed_thread *thread, __u64 now_ns)
{
    return is_delaying(thread, now_ns)
               ? less(READ_ONCE(outcome_of(thread)->delay_ns), thread->paid_ns)
               : 0;
}

/* For that much time in the candidate. */
static __always_inline void earn(struct delayed_thread *thread, __u64 run_ns, __u64 now_ns)
{
    __u64 *delay_ns = &outcome_of(thread)->delay_ns;

    if (!is_delaying(thread, now_ns))
        return;
    thread->paid_ns += run_ns * plan_of(thread)->percent / 100;
    for (int tries = 0; tries < 3; tries++) {
        __u64 seen_ns = READ_ONCE(*delay_ns);

        if (seen_ns >= thread->paid_ns ||
            __sync_val_compare_and_swap(delay_ns, seen_ns, thread->paid_ns) == seen_ns)
            break;
    }
}

/*
 * The thread waited from `from_ns` to `to_ns` for something that had paid `paid_ns`. Its virtual
 * clock becomes the later of that thing's and its own at the start of the wait.
 */
static __always_inline void inherit(struct delayed_thread *thread, __u64 paid_ns, __u64 from_ns,
                                    __u64 to_ns)
{
    thread->paid_ns = lesser(paid_ns, thread->paid_ns + less(to_ns, from_ns));
}

/* Returns since when it has waited for a CPU. */
static __always_inline __u64 take_cpu(struct delayed_thread *thread, __u64 now_ns)
{
    __u64 ready_ns = thread->woken_ns ?: thread->since_ns;

    join_experiment(thread);
    if (thread->woken_ns && thread->woken_serial == thread->serial) {
        inherit(thread, thread->waker_paid_ns, thread->since_ns, thread->woken_ns);
        if (thread->woken_from_outside)
            thread->slept_debt_ns = debt_of(thread, now_ns);
    }
    thread->on_cpu = true;
    thread->sent.serial = 0;
    thread->since_ns = now_ns;
    thread->woken_ns = 0;
    return ready_ns;
}

/* Brings a running thread up to now. */
static __noinline void settle(struct delayed_thread *thread, __u64 now_ns)
{
    __u64 run_ns;

    /* Some switches never reach BPF. */
    if (!thread->on_cpu)
        take_cpu(thread, now_ns);
    join_experiment(thread);
    run_ns = lesser(less(now_ns, thread->since_ns), RUN_PLAUSIBLE_NS);
    thread->since_ns = now_ns;
    thread->unsampled_ns += run_ns;
    if (thread->chosen_tag && thread->chosen_tag == plan_of(thread)->tag)
        earn(thread, run_ns, now_ns);
}

struct pause {
    struct delayed_thread *thread;
    __u64 start_ns;
};

static __always_inline bool is_cpu_wanted(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct rq___delays *rq;

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return true;
    rq = (struct rq___delays *)task->se.cfs_rq->rq;
    return rq->nr_running > 1;
}

/* By a real-time or a deadline task. No kernel preempts a tracepoint's program for those. */
static __always_inline bool is_cpu_claimed(struct task_struct *task)
{
    struct task_struct___delays *fields = (struct task_struct___delays *)task;
    struct rq___delays *rq;
    __u32 own = 0;

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return false;
    rq = (struct rq___delays *)task->se.cfs_rq->rq;
    /* From Linux 6.12, an ordinary task may itself run under a deadline server. */
    if (bpf_core_field_exists(fields->dl_server))
        own = BPF_CORE_READ(fields, dl_server) != NULL;
    return rq->rt.rt_nr_running || rq->dl.dl_nr_running > own;
}

static __always_inline bool is_realtime(struct task_struct *task)
{
    return ((struct task_struct___delays *)task)->normal_prio < PRIORITY_ORDINARY;
}

static __always_inline bool is_urgent(struct task_struct *task)
{
    return ((struct task_struct___delays *)task)->prio < PRIORITY_ORDINARY;
}

/* What stays unpaid is still owed. */
static __always_inline bool must_go_on(void)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return READ_ONCE(collector) || is_urgent(task) || is_cpu_claimed(task) ||
           (task->signal->flags & SIGNAL_GROUP_EXIT);
}

/* Spinning would starve its CPU's other tasks, and past RLIMIT_RTTIME kill the process. */
static __always_inline void spare_realtime(struct delayed_thread *thread, __u64 debt_ns)
{
    thread->paid_ns += debt_ns;
    realtime_spared = true;
    if (thread->is_marked)
        realtime_marked = true;
}

/* A longer sleep would have left the CPU to others, so paying for one must not keep it from them.
 */
static __always_inline void forgive_sleep(struct delayed_thread *thread)
{
    __u64 forgiven_ns = lesser(thread->slept_debt_ns, debt_of(thread, thread->since_ns));

    thread->paid_ns += forgiven_ns;
    thread->slept_debt_ns = 0;
    if (forgiven_ns && thread->is_marked)
        __sync_fetch_and_add(&outcome_of(thread)->forgiven_ns, forgiven_ns);
}

static long pause_step(__u32 index, struct pause *pause)
{
    struct delayed_thread *thread = pause->thread;
    __u64 now_ns = bpf_ktime_get_ns(), paused_ns = now_ns - pause->start_ns;

    /* Never more than it owes, or being preempted here would delay all the others. */
    thread->paid_ns += lesser(now_ns - thread->since_ns, debt_of(thread, now_ns));
    thread->slept_debt_ns = less(thread->slept_debt_ns, now_ns - thread->since_ns);
    thread->since_ns = now_ns;
    if (thread->slept_debt_ns && is_cpu_wanted())
        forgive_sleep(thread);
    return debt_of(thread, now_ns) < PAUSE_WORTHWHILE_NS || must_go_on() ||
           paused_ns >= PAUSE_NS_MAX || (paused_ns >= PAUSE_CONTENDED_NS_MAX && is_cpu_wanted());
}

/*
 * Only in the thread's own context, with interrupts on. It keeps its CPU, since the CPUs must be
 * delayed too, and ends by itself, so that there is nothing to undo.
 */
static __always_inline void pay(struct delayed_thread *thread)
{
    struct pause pause = {thread, thread->since_ns};
    __u64 debt_ns = debt_of(thread, thread->since_ns);

    if (debt_ns >= PAUSE_WORTHWHILE_NS) {
        if (is_realtime(bpf_get_current_task_btf()))
            spare_realtime(thread, debt_ns);
        else if (!READ_ONCE(collector))
            bpf_loop(PAUSE_LOOPS_MAX, pause_step, &pause, 0);
    }
    forgive_sleep(thread);
    thread->asked_ns = thread->since_ns;
}

/* Tells perfd the thread's virtual clock, unless that follows from the last record. */
static __noinline void send_clock(struct task_struct *task, struct delayed_thread *thread)
{
    const struct delay_plan *plan = plan_of(thread);
    struct delay_clock *sent = &thread->sent;
    __u64 percent = thread->chosen_tag && thread->chosen_tag == plan->tag ? plan->percent : 0;
    __u64 expected_ns = delay_clock_paid_ns(sent, less(thread->since_ns, sent->time_ns));
    struct process_state *process;
    __u32 slot = target_slot;
    struct {
        struct record head;
        struct delay_clock clock;
    } record = {{.kind = RECORD_DELAY, .value_count = sizeof(record.clock) / 8}};

    if (!is_delaying(thread, thread->since_ns) ||
        (sent->serial == thread->serial && sent->percent == percent &&
         sent->haskell_thread == thread->haskell_thread &&
         thread->paid_ns - expected_ns + CLOCK_ERROR_NS_MAX <= 2 * CLOCK_ERROR_NS_MAX))
        return;
    record.head.thread = task_id(task);
    record.clock = *sent = (struct delay_clock){thread->since_ns, thread->serial, thread->paid_ns,
                                                percent, thread->haskell_thread};
    process = bpf_map_lookup_elem(&processes, &slot);
    if (!process || process->pid != target_pid || !output(process, slot, &record, sizeof(record)))
        __sync_fetch_and_add(&outcome_of(thread)->lost_clocks, 1);
}

/* These two enclose whatever a tick or a switch must not interfere with. */
static __always_inline void begin_visit(struct delayed_thread *thread)
{
    WRITE_ONCE(thread->busy, true);
    barrier();
    settle(thread, bpf_ktime_get_ns());
    thread->woken_ns = 0;
}

static __always_inline void end_visit(struct delayed_thread *thread)
{
    send_clock(bpf_get_current_task_btf(), thread);
    barrier();
    WRITE_ONCE(thread->busy, false);
}
