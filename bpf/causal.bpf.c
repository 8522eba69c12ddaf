/* SPDX-License-Identifier: MIT */
/*
 * The delays of a causal profile. It is loaded once per profile, and shares the maps of
 * perfd.bpf.c, whose probes end by calling its own.
 */
/* Of the shared headers it needs only a part. */
#pragma clang diagnostic ignored "-Wunused-function"

#include "delay_calls.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define SHARING_NS 50000000  /* over two of GHC's time slices */
#define COLLECTED 0xffffffff /* in place of a collector that has yet to release the others */
#define OUTSIDERS 1024

const volatile bool by_address;

__u64 all_ticks;
__u64 crowded_ns;      /* for which its threads waited for a CPU that other processes had */
__u64 collector_ticks; /* while a collection stops several capabilities */
__u64 lost_ticks;      /* for want of room among the addresses */

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, DELAY_ADDRESSES_MAX);
    __type(key, __u64);
    __type(value, struct delay_address);
} addresses SEC(".maps");

struct cpu {
    struct delay_receipt left; /* by the last of the process's threads */
    bool in_timer;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu);
} cpus SEC(".maps");

/* Other processes' threads that ours have woken, such as a client that will send again. */
struct delay_receipt outsiders[OUTSIDERS];

static __always_inline struct cpu *this_cpu(void)
{
    __u32 key = 0;

    return bpf_map_lookup_elem(&cpus, &key);
}

#if defined(__TARGET_ARCH_x86)
#define CLOCK_GETTIME 228
#else
#define CLOCK_GETTIME 113

struct pt_regs___causal {
    __s32 syscallno;
} CORE;
#endif

/* Negative unless the task is in a system call. */
static __always_inline __s64 call_number(struct task_struct *task)
{
#if defined(__TARGET_ARCH_x86)
    __s64 number = -1;

    bpf_probe_read_kernel(&number, sizeof(number),
                          &((struct registers *)bpf_task_pt_regs(task))->system_call);
    return number;
#else
    return BPF_CORE_READ((struct pt_regs___causal *)bpf_task_pt_regs(task), syscallno);
#endif
}

/* A thread that is out of heap goes on to collect, unless another does or there is more heap. */
static __always_inline void note_collection(const struct hit *hit, __u32 kind)
{
    __u32 tid = hit->thread->tid;

    if (kind == SITE_GHC_GC_START || kind == SITE_GHC_GC_REQUEST ||
        (kind == SITE_GHC_RETURN && hit->thread->ghc.overflowed))
        collector = tid;
    else if (kind == SITE_GHC_GC_END)
        collector = COLLECTED;
    else if (kind == SITE_GHC_RUN && (collector == tid || collector == COLLECTED))
        collector = 0;
}

static __always_inline int on_probe(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers), operand = probe_operand(registers, cookie);
    __u32 kind = COOKIE_KIND(cookie);
    __u64 stack_pointer = READ_ONCE(registers->sp), flags = READ_ONCE(registers->flags);
    bool is_marker = kind <= SITE_MARK_POINT || kind == SITE_GHC_EVENT || kind == SITE_GHC_MARKER ||
                     kind == SITE_CALL;
    struct hit hit = {.task = bpf_get_current_task_btf()};
    struct delayed_thread *thread;

    if (!meet_target(hit.task) || !thread_find(&hit) || !(thread = thread_of(hit.task)))
        return 0;
    begin_visit(thread);
    thread->haskell_thread = hit.thread->ghc.running;
    note_collection(&hit, kind);
    if (kind == SITE_GHC_RUN)
        thread->capability = operand;
    if (kind == SITE_GHC_EVENT || kind == SITE_GHC_MARKER)
        thread->capability = READ_ONCE(registers->GHC_BASE);
    if (is_marker || kind == SITE_GHC_RUN)
        pay(thread);
    if (is_marker) {
        thread->is_marked = true;
        note_capability(&hit, thread);
    }
    if (kind == SITE_CALL)
        take_call(&hit, thread, cookie, stack_pointer, call_flags(flags));
    else if (is_marker)
        take_marker(&hit, thread, kind, operand);
    note_candidate(thread, owner_of(&hit, false));
    end_visit(thread);
    return 0;
}

SEC("uprobe") int probe_perf(struct registers *registers)
{
    return on_probe(registers);
}

SEC("uprobe") int probe_multi(struct registers *registers)
{
    return on_probe(registers);
}

/* Threads block and wake each other by system calls, so they pay on both sides of those. */
static __always_inline int on_call(__s64 number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct delayed_thread *thread;

    /* A loop that works until its CPU clock says so would take a pause for work. */
    if (!is_target(task) || number == CLOCK_GETTIME || !(thread = thread_of(task)))
        return 0;
    begin_visit(thread);
    pay(thread);
    end_visit(thread);
    return 0;
}

SEC("tp_btf/sys_enter")
int on_call_enter(__u64 *arguments)
{
    return on_call((__s64)arguments[1]);
}

SEC("tp_btf/sys_exit")
int on_call_exit(void *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return is_target(task) ? on_call(call_number(task)) : 0;
}

__noinline int count_ticks(struct owner *owner, bool shared)
{
    for (__u32 i = 0; owner && i < DELAY_DEPTH_MAX && i < owner->depth; i++) {
        __u32 tag = owner->windows[i].tag;

        /* A window inside one of its own tag counts once. */
        if (find_window(owner, tag, 0, true) != i + 1)
            continue;
        __sync_fetch_and_add(&tags[tag % DELAY_TAGS_MAX].ticks, 1);
        __sync_fetch_and_add(&tags[tag % DELAY_TAGS_MAX].shared_ticks, shared);
        if (owner->windows[i].reentered) {
            owner->windows[i].doubtful_ticks++;
            __sync_fetch_and_add(&tags[tag % DELAY_TAGS_MAX].doubtful_ticks, 1);
        }
    }
    return 0;
}

/* These two return whether the thread is in the candidate. */
static __always_inline bool sample_windows(struct hit *hit, struct delayed_thread *thread)
{
    struct owner *owner;
    __u64 changed_ns;

    if (!hit->thread) {
        thread->chosen_tag = DELAY_NO_TAG;
        return false;
    }
    changed_ns = note_capability(hit, thread);
    owner = owner_of(hit, false);
    count_ticks(owner, changed_ns && thread->since_ns - changed_ns < SHARING_NS);
    note_candidate(thread, owner);
    return thread->chosen_tag;
}

static __always_inline bool sample_address(struct task_struct *task, struct delayed_thread *thread)
{
    struct delay_address *address, first = {.ticks = 1};
    __u64 ip = 0;

    bpf_probe_read_kernel(&ip, sizeof(ip), &((struct registers *)bpf_task_pt_regs(task))->ip);
    address = bpf_map_lookup_elem(&addresses, &ip);
    if (!address) {
        if (bpf_map_update_elem(&addresses, &ip, &first, BPF_ANY))
            __sync_fetch_and_add(&lost_ticks, 1);
        return false;
    }
    __sync_fetch_and_add(&address->ticks, 1);
    if (address->serial != thread->serial)
        return false;
    earn(thread, thread->unsampled_ns, thread->since_ns);
    return true;
}

/* It runs in an interrupt, and so never pauses. It makes the delay accrue for all to see. */
SEC("perf_event")
int on_tick(void *context)
{
    struct hit hit = {.task = bpf_get_current_task_btf()};
    struct delayed_thread *thread;
    struct delay_outcome *outcome;
    __u64 now_ns;
    bool chosen;

    if (!meet_target(hit.task) || (hit.task->flags & PF_EXITING) || !(thread = thread_of(hit.task)))
        return 0;
    if (thread->busy)
        return 0;
    now_ns = bpf_ktime_get_ns();
    settle(thread, now_ns);
    thread->woken_ns = 0;
    if (thread_find(&hit)) {
        thread->haskell_thread = hit.thread->ghc.running;
        thread->is_marked |= hit.thread->following.marked;
    } else {
        hit.thread = NULL;
    }
    chosen = by_address ? sample_address(hit.task, thread) : sample_windows(&hit, thread);
    send_clock(hit.task, thread);
    thread->unsampled_ns = 0;
    __sync_fetch_and_add(&all_ticks, 1);
    if (READ_ONCE(collector) && capabilities_seen > 1)
        __sync_fetch_and_add(&collector_ticks, 1);
    if (!is_delaying(thread, now_ns))
        return 0;

    outcome = outcome_of(thread);
    __sync_fetch_and_add(&outcome->ticks, 1);
    __sync_fetch_and_add(&outcome->chosen_ticks, chosen);
    if (debt_of(thread, now_ns) &&
        now_ns - thread->asked_ns > (plan_of(thread)->until_ns - plan_of(thread)->from_ns) / 2)
        __sync_fetch_and_add(&outcome->indebted_ticks, 1);
    return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int on_timer(void *arguments)
{
    struct cpu *cpu = this_cpu();

    if (cpu)
        cpu->in_timer = true;
    return 0;
}

SEC("tp_btf/hrtimer_expire_exit")
int on_timer_done(void *arguments)
{
    struct cpu *cpu = this_cpu();

    if (cpu)
        cpu->in_timer = false;
    return 0;
}

/* Whether a wake-up is the current task's own doing, and not that of an interrupt. */
static __always_inline bool is_waker(struct task_struct *task)
{
    struct cpu *cpu = this_cpu();

    return cpu && !cpu->in_timer && call_number(task) >= 0;
}

static __always_inline bool is_outsider(struct task_struct *task, __u64 present)
{
    const struct delay_receipt *receipt = &outsiders[(__u32)task->pid % OUTSIDERS];

    return receipt->tid == task->pid && receipt->serial == present;
}

/* Whatever else wakes a thread was not delayed, so the thread owes what accrued as it slept. */
static __always_inline int on_wake(struct task_struct *woken)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct delayed_thread *waker = NULL, *thread;
    bool from_inside = is_target(task);
    struct delay_receipt receipt = {.serial = READ_ONCE(serial), .tid = woken->pid};

    if (!from_inside && !is_target(woken))
        return 0;
    receipt.time_ns = bpf_ktime_get_ns();
    if (from_inside && is_waker(task) && (waker = thread_of(task)) && waker->busy)
        waker = NULL;
    if (waker) {
        settle(waker, receipt.time_ns);
        receipt.serial = waker->serial;
        receipt.paid_ns = waker->paid_ns;
    }
    if (!is_target(woken)) {
        if (waker)
            outsiders[receipt.tid % OUTSIDERS] = receipt;
        return 0;
    }

    thread = thread_of(woken);
    if (!thread)
        return 0;
    if (waker && READ_ONCE(collector)) {
        receipt.paid_ns = outcome_of(waker)->delay_ns;
    } else if (!waker) {
        if (thread->serial == receipt.serial)
            receipt.paid_ns = thread->paid_ns;
        if (is_outsider(task, receipt.serial) && is_waker(task)) {
            __u64 passed_on_ns = outsiders[(__u32)task->pid % OUTSIDERS].paid_ns;

            receipt.paid_ns += less(passed_on_ns, receipt.paid_ns);
        }
        if (receipt.time_ns < plans[receipt.serial & 1].deadline_ns)
            __sync_fetch_and_add(&outcomes[receipt.serial & 1].outside_wakes, 1);
    }
    thread->woken_from_outside = !waker;
    thread->waker_paid_ns = receipt.paid_ns;
    thread->woken_serial = receipt.serial;
    thread->woken_ns = receipt.time_ns;
    return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    return on_wake((struct task_struct *)arguments[0]);
}

SEC("tp_btf/sched_wakeup_new")
int on_new_thread(__u64 *arguments)
{
    return on_wake((struct task_struct *)arguments[0]);
}

struct cfs_rq___causal {
    int throttle_count;
} CORE;

/* Whether its cgroup, or one above that, has used up its CPU quota. */
static __always_inline bool is_throttled(struct task_struct *task)
{
    struct cfs_rq___causal *queue = NULL;

    if (!bpf_core_field_exists(queue->throttle_count))
        return false;
    queue = (struct cfs_rq___causal *)task->se.cfs_rq;
    return queue->throttle_count > 0;
}

static __always_inline void leave_cpu(struct task_struct *task, struct cpu *cpu, __u64 now_ns)
{
    struct delayed_thread *thread = thread_of(task);
    __u32 tid = task->pid;

    if (!thread)
        return;
    if (!thread->busy) {
        settle(thread, now_ns);
        forgive_sleep(thread);
        thread->on_cpu = false;
    }
    if (is_throttled(task) && is_delaying(thread, now_ns))
        __sync_fetch_and_add(&outcome_of(thread)->throttles, 1);
    cpu->left = (struct delay_receipt){thread->serial, thread->paid_ns, now_ns};
    if (TASK_FIELD(task, __state) & TASK_DEAD) {
        __u64 owner = task_id(task);

        bpf_map_delete_elem(&delayed_threads, &tid);
        bpf_map_delete_elem(&owners, &owner);
    }
}

/* A CPU is handed on as a lock is, which keeps the result true with more threads than CPUs. */
static __always_inline void enter_cpu(struct task_struct *task, struct cpu *cpu, __u64 now_ns,
                                      bool after_other)
{
    struct delayed_thread *thread = thread_of(task);
    __u64 ready_ns;

    if (!thread || thread->busy)
        return;
    ready_ns = take_cpu(thread, now_ns);
    if (after_other && ready_ns)
        __sync_fetch_and_add(&crowded_ns,
                             lesser(less(now_ns, ready_ns), less(now_ns, cpu->left.time_ns)));
    if (cpu->left.serial == thread->serial && ready_ns < cpu->left.time_ns)
        inherit(thread, cpu->left.paid_ns, ready_ns, cpu->left.time_ns);
    send_clock(task, thread);
}

SEC("tp_btf/sched_switch")
int on_cpu_switch(__u64 *arguments)
{
    struct task_struct *from = (struct task_struct *)arguments[1];
    struct task_struct *to = (struct task_struct *)arguments[2];
    struct cpu *cpu;
    __u64 now_ns;

    if ((!is_target(from) && !is_target(to)) || !(cpu = this_cpu()))
        return 0;
    now_ns = bpf_ktime_get_ns();
    if (is_target(from))
        leave_cpu(from, cpu, now_ns);
    if (is_target(to))
        enter_cpu(to, cpu, now_ns, from->pid && !is_target(from));
    return 0;
}
