/*
 * What a Haskell thread waits for. Its own stack tells that as it blocks, so the cause holds
 * however the wait ends. Failing that, a wait that a manager ends was for a timer or a descriptor.
 *
 * A pause can keep a manager from passing on what it has learnt. So each OS thread keeps the time
 * since which the manager that it runs has been awake, and pauses after that count as gc_ns.
 */
#pragma once

#include "forks.h"
#include "ghc/managers.h"
#include "sleeps.h"
#include "threads.h"

#define GHC_BLOCKED_ON_BLACK_HOLE 2

/* By a hash of its pid, each process with Haskell markers. It spares other tasks a look-up. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 256);
    __type(key, __u32);
    __type(value, __u32);
} marking_pids SEC(".maps");

static __always_inline __u32 *marking_pid(const struct task_struct *task)
{
    __u32 index = (__u8)task->tgid;

    return bpf_map_lookup_elem(&marking_pids, &index);
}

/* Sites are kept with the cause in their low bits. The epoch keeps another program's apart. */
static __always_inline __u64 ghc_site_key(const struct process_state *process, __u64 code)
{
    return code << 16 | (__u64)(__u8)process->epoch << 8;
}

static __always_inline __u64 *ghc_site(struct process_state *process, __u64 code)
{
    return &process->transactions[(code >> 3) * 0x9e3779b97f4a7c15 >> 32 & (GHC_TRANSACTIONS - 1)];
}

/*
 * Nothing in a waiting transaction shows that its TVar is a manager's. Should an exception end the
 * wait, the cause is what has ended the others in the same code, and unknown if that has varied.
 */
static __always_inline __u32 ghc_transaction_cause(struct process_state *process, __u64 code)
{
    __u64 site = READ_ONCE(*ghc_site(process, code));

    return (site & ~0xffULL) == ghc_site_key(process, code) ? (__u8)site : METER_BLOCKED_STM;
}

static __always_inline void ghc_transaction_learn(struct process_state *process, __u64 code,
                                                  __u32 meter)
{
    __u64 *site = ghc_site(process, code), key = ghc_site_key(process, code);
    __u64 old = READ_ONCE(*site), new = key | meter;

    if ((old & ~0xffULL) == key && old != new)
        new = key | METER_BLOCKED_OTHER;
    /* Ordinary transactions take no other's place. */
    if (old != new && (!old || (__u8) new != METER_BLOCKED_STM))
        WRITE_ONCE(*site, new);
}

/* As a thread blocks: gives the meter of its wait. Only some threads' are ever reported. */
__noinline int ghc_wait_begin(struct process_state *process, struct ghc_thread *thread,
                              const struct ghc_view *view)
{
    __u64 header, word;
    __u32 meter;

    if (!process || !thread || !view)
        return 0;
    meter = ghc_blocked_meter(view->why_blocked);
    if (!is_followed(&thread->following) && !(process->flags & PROCESS_BLOCKS))
        return meter;
    /* The non-threaded runtime keeps the descriptor before the id. */
    if (meter == METER_BLOCKED_IO && read_word(view->tso + process->layout.tso_id - 8, &word))
        thread->wait.descriptor = word + 1;
    if (view->why_blocked == GHC_BLOCKED_ON_BLACK_HOLE)
        thread->target.kind = TARGET_BLACK_HOLE;
    if (meter != METER_BLOCKED_MVAR && meter != METER_BLOCKED_STM)
        return meter;

    header = process->layout.array_length;
    read_word(view->stack + header + offsetof(struct ghc_chunk, sp), &word);
    thread->wait.in_library = true;
    if (meter == METER_BLOCKED_MVAR)
        return ghc_mvar_cause(word, header, thread);
    thread->wait.transaction = ghc_transaction_code(word, header);
    return ghc_transaction_cause(process, thread->wait.transaction);
}

/*
 * Notes who wakes the thread, and gives its role. `waker` is the thread whose slice this OS thread
 * is in, if that was seen to begin. The timer manager's may be older than the attach.
 */
static __noinline enum ghc_role ghc_wait_waker(struct hit *hit, struct ghc_thread *waker,
                                               struct ghc_thread *thread, __u64 capability)
{
    struct ghc_view view = {0};
    enum ghc_role role;

    if (waker) {
        thread->wait.waker = hit->thread->ghc.running - 1;
        if (waker->role)
            return waker->role;
    }
    if (!ghc_read_current(hit, &view, capability + GHC_CAPABILITY_TABLE) || view.why_blocked ||
        (waker ? view.id != thread->wait.waker : !ghc_is_tso(view.tso, false)))
        return ROLE_UNKNOWN;
    thread->wait.waker = view.id;
    role = ghc_read_role(hit->thread, view.stack, hit->process->layout.array_length);
    if (waker)
        waker->role = role;
    return role;
}

/* As a thread is woken, and before it is marked as ready. */
__noinline int ghc_wait_end(struct process_state *process, const struct os_thread *os,
                            struct ghc_thread *thread, __u32 role, __u64 now_ns)
{
    __u32 meter = role == ROLE_TIMER_MANAGER ? METER_BLOCKED_DELAY : METER_BLOCKED_IO;
    const struct pause_mark *awake;
    __u64 since_ns, since_gc_ns;

    if (!process || !os || !thread || !thread->wait.in_library)
        return 0;
    if (thread->wait.transaction) {
        thread->blocked_meter = role > ROLE_ORDINARY ? meter : METER_BLOCKED_STM;
        ghc_transaction_learn(process, thread->wait.transaction, thread->blocked_meter);
    }
    if (role <= ROLE_ORDINARY)
        return 0;
    thread->blocked_meter = meter;

    awake = &os->ghc.awake;
    if (!awake->time_ns || os->ghc.polling)
        return 0;
    since_ns = awake->time_ns > thread->left_ns ? awake->time_ns : thread->left_ns;
    since_gc_ns = awake->gc_ns > thread->ready_gc_ns ? awake->gc_ns : thread->ready_gc_ns;
    thread->wait.held_ns = lesser(less(process->gc_ns, since_gc_ns), less(now_ns, since_ns));
    return 0;
}

/* When a wait that has ended by `now_ns` would have, but for the collector. */
static __always_inline __u64 ghc_wait_until_ns(const struct ghc_thread *thread, __u64 now_ns)
{
    return lesser(thread->ready_ns ?: now_ns, now_ns) - thread->wait.held_ns;
}

/* Before the next slice of a thread that was blocked opens. */
static __noinline void ghc_output_wait(struct hit *hit, const struct ghc_thread *thread, __u64 id)
{
    __u64 until_ns = ghc_wait_until_ns(thread, hit->thread->values[METER_TIME]);
    __u64 gc_ns = thread->ready_ns ? thread->ready_gc_ns : hit->process->gc_ns;
    /* It is free, since the OS thread is not asleep. */
    struct wait_record *wait = &hit->thread->absence.sleep;

    wait->record = (struct record){.kind = RECORD_WAIT, .thread = id};
    wait->values[WAITED_FROM] = thread->left_ns;
    wait->values[WAITED_UNTIL] = until_ns;
    wait->values[WAITED_CAUSE] = thread->blocked_meter - METER_FIRST_WAIT;
    wait->values[WAITED_NS] = less(until_ns, thread->left_ns);
    wait->values[WAITED_WAKER] = thread->wait.waker;
    wait->values[WAITED_DESCRIPTOR] = thread->wait.descriptor;
    wait->values[WAITED_SYSCALL] = 0;
    wait->values[WAITED_PAUSED_NS] = less(gc_ns - thread->wait.held_ns, thread->wait.gc_ns);
    wait->values[WAITED_KIND] = THREAD_HASKELL;
    wait->target.kind = TARGET_NONE;
    if (thread->target.kind)
        bpf_probe_read_kernel(&wait->target, sizeof(wait->target), &thread->target);
    if (!output_wait(hit->process, hit->thread->slot, wait, SHARE_DETAIL))
        count_lost_fork(hit->process);
}

/* The mark of `since_ns` ago. It allows for the present pause and the last one. */
static __always_inline struct pause_mark ghc_pause_mark(const struct process_state *process,
                                                        __u64 now_ns, __u64 since_ns)
{
    __u64 woken_ns = now_ns - since_ns;
    __u64 begun_ns = READ_ONCE(process->gc_begun_ns);
    __u64 last_start_ns =
        process->gc_starts_ns[(process->gc_count - 1) % GC_HISTORY] + process->gc_stopped_ns;
    __u64 paused_ns =
        lesser(less(process->gc_ended_ns, last_start_ns), less(process->gc_ended_ns, woken_ns)) +
        (begun_ns ? lesser(less(now_ns, begun_ns), since_ns) : 0);

    return (struct pause_mark){woken_ns, less(pauses_so_far_ns(process, now_ns), paused_ns)};
}

static __always_inline bool is_polling(struct task_struct *task)
{
    __u64 number = READ_ONCE(((struct registers *)bpf_task_pt_regs(task))->system_call);

    return is_poll_call(number);
}

/* These two follow the meters' own step at a context switch. */
static __always_inline void ghc_wait_switch_out(struct hit *hit)
{
    hit->thread->ghc.polling =
        hit->process->layout.reg_current_tso && hit->task->__state && is_polling(hit->task);
}

/* A manager's OS thread is not `known` until it first wakes a thread. */
static __always_inline void ghc_wait_switch_in(struct hit *hit, bool known)
{
    struct task_struct *task = hit->task;
    struct process_state *process;
    __u32 slot, tid;

    if (known) {
        const struct os_meters *meters = &hit->thread->meters;
        /* A move to another CPU's queue has put the wait up to then in run_delay. */
        __u64 moved_ns = less(task_run_delay_ns(task), meters->run_delay_ns);

        if (hit->thread->ghc.polling)
            hit->thread->ghc.awake =
                ghc_pause_mark(hit->process, meters->time_ns, moved_ns + task_queued_ns(task));
        hit->thread->ghc.polling = false;
        return;
    }
    __u32 *marking = marking_pid(task);

    if (!task->tgid || !marking || *marking != task->tgid || !is_polling(task))
        return;
    process = process_of_task(task, &slot);
    if (!process) {
        *marking = 0;
        return;
    }
    tid = task_id(task);
    process->newcomers[tid % GHC_NEWCOMERS] = (struct ghc_newcomer){
        ghc_pause_mark(process, bpf_ktime_get_ns(), task_queued_ns(task)), tid};
}
