/*
 * Which bytes a stack stands for, in a profile of allocation. Each capability counts what it has
 * allocated. A large object is billed to the stack that makes it. The other bytes wait until the
 * capability's nursery is full, which is equally likely at any byte, and go to the stack then.
 *
 * A nursery may never fill, because others' nurseries, large objects or idle time always start the
 * collection. Such a capability is starved, and its bytes go to the code that is running at a tick
 * or a preemption. That follows time, so those bytes are counted apart.
 */
#pragma once

#include "stack_copy.h"

#define CAPABILITIES_KEPT 8192
#define STARVED_NURSERIES 4
#define BACKLOG_SHIFT 3 /* a starved capability's sample takes an eighth of the older bytes */
#define PACE_SAMPLES 32
#define PACE_INTERVALS 32
#define RUNTIME_FRAMES_SKIPPED 3
#define HEAP_CHECK_CODE_BYTES 4096 /* rts/HeapStackCheck.cmm makes less */

/* From ClosureTypes.h and Constants.h. */
#define GHC_FIRST_THUNK 15
#define GHC_LAST_THUNK 21
#define GHC_RET_SMALL 30
#define GHC_RET_FUN 32
#define GHC_THREAD_YIELDING 3
#define GHC_TAG_MASK 7ULL
#define GHC_BLOCK_LINK 16
#define GHC_NURSERY_BLOCKS 8

const volatile __u64 allocation_interval_ns;

struct allocation_totals allocated[PROCESS_SLOTS];

struct capability_key {
    __u64 table;
    __u64 program;
    __u64 slot;
};

/* Only the OS thread that holds it writes here. */
struct capability {
    __u64 seen_bytes; /* of total_allocated, with the large object that is being made */
    __u64 unbilled_bytes;
    __u64 fresh_bytes;  /* those of them that came after the last bill */
    __u64 stride_bytes; /* the mean between two samples */
    __u64 cpu_ns;       /* of `tid`, at its last visit */
    __u64 pace_ns;      /* the CPU time, bytes and samples since the stride was chosen */
    __u64 pace_bytes;
    __u32 pace_samples;
    __u32 epoch;
    __u32 tid;
    bool starved;
    bool refilled; /* it has taken a block of its nursery since its last large object */
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, CAPABILITIES_KEPT);
    __type(key, struct capability_key);
    __type(value, struct capability);
} capabilities SEC(".maps");

/* By OS thread, the register table that it was last seen with. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, CAPABILITIES_KEPT);
    __type(key, __u32);
    __type(value, __u64);
} held_tables SEC(".maps");

static const struct capability new_capability;

static __always_inline struct allocation_totals *totals_of(const struct take *take)
{
    __u64 slot = take->slot;

    barrier_var(slot);
    return &allocated[slot % PROCESS_SLOTS];
}

/*
 * Brings the capability's account up to date. Unless the thread is known to hold it, it must be the
 * one that last did. What was allocated without live probes counts for the total alone.
 */
static __noinline struct capability *capability_visit(struct take *take, __u64 table, bool holds)
{
    struct capability_key key = {table, program_of(take->hit.task), take->slot};
    struct capability *capability = bpf_map_lookup_elem(&capabilities, &key);
    __u32 epoch = READ_ONCE(take->hit.process->epoch), tid = take->hit.task->pid;
    __u64 bytes = 0, gain, cpu_ns = take->hit.task->se.sum_exec_runtime;

    if (!read_word(table + take->hit.process->layout.reg_total_allocated, &bytes))
        return NULL;
    bytes *= sizeof(__u64);
    if (!capability && holds) {
        bpf_map_update_elem(&capabilities, &key, &new_capability, BPF_NOEXIST);
        capability = bpf_map_lookup_elem(&capabilities, &key);
        if (capability)
            capability->seen_bytes = bytes;
    }
    if (!capability || (!holds && capability->tid != tid))
        return NULL;
    if (capability->tid != tid) {
        capability->tid = tid;
        bpf_map_update_elem(&held_tables, &tid, &table, BPF_ANY);
    } else if (epoch == capability->epoch && epoch) {
        capability->pace_ns += cpu_ns - capability->cpu_ns;
    }
    capability->cpu_ns = cpu_ns;
    gain = less(bytes, capability->seen_bytes);
    capability->seen_bytes += gain;
    if (gain && epoch && capability->epoch == epoch) {
        capability->unbilled_bytes += gain;
        capability->fresh_bytes += gain;
        capability->refilled = true;
        __sync_fetch_and_add(&totals_of(take)->watched_bytes, gain);
    } else if (gain) {
        __sync_fetch_and_add(&totals_of(take)->unwatched_bytes, gain);
    }
    capability->epoch = epoch;
    return capability;
}

/*
 * Bills `bytes`, and returns the weight of the sample to take, or 0 for none. Less than a stride is
 * sampled with the chance of its share in one, so the expected weight is `bytes` at any stride.
 */
static __noinline __u64 capability_bill(struct take *take, struct capability *capability,
                                        __u64 bytes)
{
    __u64 stride = capability->stride_bytes, passed_ns = capability->pace_ns;
    bool is_drawn = bytes >= stride || (bpf_get_prandom_u32() >> 12) * stride >> 20 < bytes;

    if (!bytes)
        return 0;
    __sync_fetch_and_add(&totals_of(take)->billed_bytes, bytes);
    capability->pace_bytes += bytes;
    capability->pace_samples += is_drawn;
    if (capability->pace_samples >= PACE_SAMPLES ||
        passed_ns >= PACE_INTERVALS * allocation_interval_ns) {
        /* The kernel adds CPU time only at its ticks, so a burst may seem to have taken none. */
        if (passed_ns < allocation_interval_ns)
            passed_ns = allocation_interval_ns;
        capability->stride_bytes =
            capability->pace_bytes * (allocation_interval_ns >> 10) / (passed_ns >> 10);
        capability->pace_ns = capability->pace_bytes = capability->pace_samples = 0;
    }
    return !is_drawn ? 0 : bytes > stride ? bytes : stride;
}

static __always_inline __u64 bill_small(struct take *take, struct capability *capability,
                                        __u64 bytes)
{
    capability->unbilled_bytes -= bytes;
    capability->fresh_bytes = 0;
    return capability_bill(take, capability, bytes);
}

static __always_inline __u64 bill_by_time(struct take *take, struct capability *capability,
                                          __u64 table)
{
    /* rNursery comes just before rCurrentNursery. */
    __u64 nursery = ghc_word(table + take->hit.process->layout.reg_current_nursery - 8);
    __u64 blocks = ghc_word(nursery + GHC_NURSERY_BLOCKS), bytes;

    if (!capability->starved && blocks &&
        capability->unbilled_bytes > STARVED_NURSERIES * GHC_BLOCK_BYTES * blocks) {
        capability->starved = true;
        capability->fresh_bytes = 0;
    }
    if (!capability->starved || !capability->refilled)
        return 0;
    bytes = capability->fresh_bytes +
            ((capability->unbilled_bytes - capability->fresh_bytes) >> BACKLOG_SHIFT);
    __sync_fetch_and_add(&totals_of(take)->timed_bytes, bytes);
    return bill_small(take, capability, bytes);
}

/* These three return the weight of the sample to take, or 0. */

static __always_inline __u64 allocation_at_large(struct take *take, __u64 table, __u64 bytes)
{
    struct capability *capability = capability_visit(take, table, true);

    if (!capability)
        return 0;
    capability->seen_bytes += bytes;
    capability->refilled = false;
    __sync_fetch_and_add(&totals_of(take)->watched_bytes, bytes);
    return capability_bill(take, capability, bytes);
}

static __always_inline __u64 allocation_at_check(struct take *take, __u64 table)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    struct capability *capability = capability_visit(take, table, true);
    __u64 reason = ghc_word(table + layout->reg_ret);

    if (!capability)
        return 0;
    if (reason == GHC_THREAD_YIELDING)
        return bill_by_time(take, capability, table);
    if (reason != GHC_HEAP_OVERFLOW ||
        ghc_word(ghc_word(table + layout->reg_current_nursery) + GHC_BLOCK_LINK))
        return 0;
    capability->starved = false;
    return bill_small(take, capability, capability->unbilled_bytes);
}

static __always_inline __u64 allocation_at_tick(struct take *take, __u64 ip)
{
    struct task_struct *task = take->hit.task;
    __u64 table = USER_REGISTER(task, GHC_BASE), *held;
    bool in_haskell = ghc_runs_on(&take->hit.process->layout, table, USER_REGISTER(task, GHC_SP));
    struct capability *capability;
    __u32 tid = task->pid;

    if (!in_haskell) {
        held = bpf_map_lookup_elem(&held_tables, &tid);
        if (held)
            capability_visit(take, *held, false);
        return 0;
    }
    capability = capability_visit(take, table, true);
    if (!capability || !capability->epoch || ip != USER_REGISTER(task, ip))
        return 0;
    return bill_by_time(take, capability, table);
}

static __always_inline __u32 closure_type(__u64 closure)
{
    return ghc_word(ghc_word(closure) - 8);
}

/*
 * Code whose heap check fails leaves the runtime a frame by which to run it again: one that holds
 * its function or thunk, or its own, perhaps under a frame with its arguments. This gives the
 * registers with which that code would be running.
 */
static __always_inline void allocation_find_checker(struct registers *registers)
{
    __u64 sp = registers->GHC_SP, code = 0, closure;

    for (int i = 0; !code && i < RUNTIME_FRAMES_SKIPPED; i++) {
        __u64 frame = ghc_word(sp), words = 1 + (ghc_word(frame - 16) & 63);
        __u32 type = ghc_word(frame - 8);

        closure = ghc_word(sp + 8);
        if (type == GHC_RET_FUN) {
            code = ghc_word(ghc_word(sp + 16) & ~GHC_TAG_MASK);
            words = 3 + closure;
        } else if (type != GHC_RET_SMALL ||
                   frame - registers->ip + HEAP_CHECK_CODE_BYTES > 2 * HEAP_CHECK_CODE_BYTES) {
            code = frame;
            words = 0;
        } else if (words == 2 && !(closure & GHC_TAG_MASK) &&
                   closure_type(closure) - GHC_FIRST_THUNK <= GHC_LAST_THUNK - GHC_FIRST_THUNK) {
            code = ghc_word(closure);
        }
        sp += 8 * words;
    }
    /* Another thread may have claimed the thunk, whose code is then the runtime's. */
    if (code) {
        registers->ip = code;
        registers->GHC_SP = sp;
    }
}

static __always_inline __u64 allocation_at_probe(struct take *take, struct registers *registers,
                                                 __u32 operand)
{
    if (operand < OPERAND_SAVED)
        return allocation_at_check(take, ghc_base(registers));
    return allocation_at_large(
        take, saved_register(registers, OPERAND_SAVED_TSO(operand)) + GHC_CAPABILITY_TABLE,
        sizeof(__u64) * saved_register(registers, OPERAND_SAVED_REASON(operand)));
}
