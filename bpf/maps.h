/* The maps, the settings that perfd fixes before loading, and what BPF keeps per OS thread. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include <perfd/state.h>

#include "kernel_types.h"

#define CALLBACK_DEPTH_MAX 8
#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

static __always_inline __u64 less(__u64 a, __u64 b)
{
    return (__s64)(a - b) > 0 ? a - b : 0;
}

static __always_inline __u64 lesser(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

const volatile __u32 cpu_slots = 1;
const volatile __u32 pid_namespace; /* perfd's, by inode; 0 for the initial one */
const volatile bool has_counter_times;
const volatile bool has_uprobe_multi;

/* How many processes have PROCESS_SLICES. At 0, a switch of an unknown thread costs one look-up. */
__u32 slice_processes;
__u64 sample_period_ns; /* of the timer in ghc/sampling.h */

struct counter_reading {
    __u64 value;
    __u64 enabled_ns;
    __u64 running_ns;
    __u64 valid;
};

/*
 * Time that a CPU gave to the hypervisor and to interrupts, and billed to no thread. Either total
 * can gain too much, for reasons of its own, so the lesser gain counts.
 */
struct stolen {
    __u64 reported_ns; /* newer kernels bill a part of this to the thread after all */
    __u64 withheld_ns; /* another CPU may be half-way through changing this */
};

/* The meters of an OS thread as of its last context switch. Markers add what came since. */
struct os_meters {
    __u64 switches; /* the task's count, then */
    __u64 time_ns;
    __u64 cpu_ns;
    __u64 blocked_ns;
    struct stolen stolen;
    __s64 cpu_offset_ns; /* cpu_ns less the kernel's own total */
    __u64 clock_skew_ns; /* time_ns less the scheduler's clock, as it left its CPU */
    __u64 voluntary;     /* the task's nvcsw when it last got a CPU */
    __u64 slept_ns;      /* the time off the CPU before this slice, if it began by blocking */
    __u64 run_delay_ns;  /* the task's total wait for a CPU before that sleep */
    __u64 queue_base_ns; /* METER_QUEUE_BASE */
    bool on_cpu;
    bool partial; /* the slice was under way at time_ns */
    bool skipped; /* switches have been left out since time_ns, on purpose */
    __u64 counters[2 * PROCESS_COUNTERS_MAX];
    struct counter_reading base[PROCESS_COUNTERS_MAX];
};

struct probe_cost {
    __u64 cpu_ns;
    __u64 wait_ns;
    __u64 until_ns;      /* the time up to which cpu_ns holds */
    __u64 began_ns;      /* of the last hit's program */
    __u64 before_hit_ns; /* cpu_ns before the last hit's trap */
    __u64 resumed_ns;    /* and when the thread last got a CPU */
    __u64 left_ns;       /* when it last lost one */
    __u32 share;         /* of the probes in the run that a preemption ended then; else 0 */
    bool stepped;        /* the last hit is on a single-stepped instruction */
    bool in_probe;
    __u8 place;  /* of the last hit in struct spending, or SPENDING_NOWHERE */
    __u64 stamp; /* task_stamp just before until_ns, until meters_read has used that time; else 0 */
};

struct ghc_callback {
    __u64 caller;
    __u64 caller_tso;
    __u64 callee;
};

/* What an OS thread does for GHC's runtime. Thread ids are stored plus one, so that 0 is none. */
struct ghc_worker {
    __u64 running;
    __u64 tso; /* where `running` was when last seen; the collector moves it */
    __u64 base[METER_MAX];
    __u64 base_alloc;
    __u64 base_stopped_ns;
    __u64 paused;          /* called the collector from inside its slice */
    __u64 overflowed;      /* ran last, and left for want of heap */
    __u64 sync_ns;         /* when it may have asked for a pause, or 0 */
    __u64 sync_stopped_ns; /* the process's stopped_ns and detail_changes then */
    __u32 sync_changes;
    __u32 slice_era;
    __u32 sampled_era; /* of the timer's last sample here; 0 once a slice has opened since */
    __u64 sampled_cpu_ns;
    /* While `running` sends progress records: its CPU time less this thread's, and allocation. */
    __u64 progress_offset_ns;
    __u64 progress_alloc;
    __u64 guest; /* has taken this thread's place as a fork */
    bool sends_progress;
    bool starts_worker;
    struct pause_mark awake; /* see ghc/waits.h */
    bool polling;            /* it sleeps in poll or epoll_wait */
    __u32 depth;
    __u8 owner; /* an enum thread_owner */
    bool blocks_derivable;
    struct ghc_callback callbacks[CALLBACK_DEPTH_MAX];
};

/* An OS thread's time off its CPU: see sleeps.h. */
struct absence {
    __u64 from_ns;      /* 0 once it has been reported */
    __u64 throttled_ns; /* the totals then, of its cgroups and of the process's pauses */
    __u64 gc_ns;
    bool of_haskell; /* for whom `sleep` is to be sent */
    bool of_itself;
    struct wait_record sleep;
};

struct os_thread {
    __u32 epoch; /* the rest holds only while this is the process's */
    __u32 generation;
    __u32 slot;
    __u32 tid;
    __u32 losses;
    bool named;   /* perfd has been sent `name` */
    bool stopped; /* from outside, as it last left its CPU */
    struct following following;
    __u64 name[2];
    struct probe_cost cost;
    struct os_meters meters;
    struct absence absence;
    struct ghc_worker ghc;
    /* The record being built. It is per thread because uprobe programs can be preempted. */
    struct record record;
    __u64 values[METER_MAX + RECORD_TEXT_MAX / 8];
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct os_thread);
} os_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PROCESS_SLOTS);
    __type(key, __u32);
    __type(value, struct process_state);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PROCESS_SLOTS);
    __type(key, __u32);
    __type(value, struct spending);
} spending SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PROCESS_SLOTS);
    __type(key, __u32);
    __type(value, __u32);
} slots_by_pid SEC(".maps");

/* perfd supplies the inner maps' templates. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, PROCESS_SLOTS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} rings SEC(".maps");

/* By slot, a table of kernel/table.h. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, PROCESS_SLOTS);
    __uint(key_size, sizeof(__u32));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_HASH);
            __uint(map_flags, BPF_F_NO_PREALLOC);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u64));
            __uint(value_size, sizeof(struct ghc_thread));
        });
} ghc_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, DOORBELL_BYTES);
} doorbell SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

/*
 * By slot the program of a causal profile, and by ALLOCATION_HOOK that of a profile of allocation,
 * for each way to attach. Probes end by calling one.
 */
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, ALLOCATION_HOOK(PROCESS_SLOTS));
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} delays_perf SEC(".maps"), delays_multi SEC(".maps");

/* Everything that one probe hit works with. */
struct hit {
    struct task_struct *task;
    struct process_state *process;
    struct os_thread *thread;
};
