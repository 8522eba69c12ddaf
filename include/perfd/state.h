/* The maps that perfd and its BPF programs both use. */
#pragma once

#include <linux/types.h>

#include <perfd/detail.h>
#include <perfd/ghc.h>
#include <perfd/http.h>
#include <perfd/records.h>

#define PROCESS_SLOTS 1024
#define THREAD_TABLE_MAX 131072 /* a runtime's threads that have run and not ended, per process */
#define GC_HISTORY 8
#define GHC_TRANSACTIONS 32
#define GHC_NEWCOMERS 16
#define DOORBELL_BYTES (128 * 1024) /* holds every attention bit of every slot */

/* A probe's cookie. Generations only grow, so the probes of a slot's past owner are ignored. */
#define COOKIE(generation, slot, kind, operand, stepped)                                           \
    ((__u64)(generation) << 32 | (__u64)(slot) << 16 | (__u64)(stepped) << 15 |                    \
     (__u64)(operand) << 8 | (__u64)(kind))
#define COOKIE_GENERATION(cookie) ((__u32)((cookie) >> 32))
#define COOKIE_SLOT(cookie) ((__u32)((cookie) >> 16) & (PROCESS_SLOTS - 1))
#define COOKIE_STEPPED(cookie) ((__u32)((cookie) >> 15) & 1)
#define COOKIE_OPERAND(cookie) ((__u32)((cookie) >> 8) & 0x7f)
#define COOKIE_KIND(cookie) ((__u32)(cookie)&0xff)
/* A SITE_CALL's index takes the operand's 7 bits, and the 6 that the slot leaves. */
#define COOKIE_WITH_INDEX(cookie, index)                                                           \
    ((cookie) | ((index)&0x7f) << 8 | (__u64)((index) >> 7) << 26)
#define COOKIE_INDEX(cookie) (COOKIE_OPERAND(cookie) | (__u32)(cookie) >> 26 << 7)
/* Other sites have their place in struct spending in those 6. */
#define COOKIE_WITH_CLASS(cookie, place) ((cookie) | (__u64)(place) << 26)
#define COOKIE_CLASS(cookie) (COOKIE_KIND(cookie) == SITE_CALL ? 0 : (__u32)(cookie) >> 26)

_Static_assert(PROCESS_SLOTS == 1 << 10, "a cookie has 10 bits for the slot");

enum process_flag {
    PROCESS_SLICES = 1 << 0,        /* write a record whenever a thread changes its work */
    PROCESS_HELD = 1 << 1,          /* a tracer waits for hold signals */
    PROCESS_AWAIT_RUNTIME = 1 << 2, /* ask for attention when Haskell code next runs */
    PROCESS_GUARDED = 1 << 3,       /* ask for attention every few milliseconds' worth of hits */
    PROCESS_BLOCKS = 1 << 5,        /* write a record as a Haskell thread blocks or goes on */
    PROCESS_DELAYED = 1 << 6,       /* probes go on to the program of a causal profile */
    PROCESS_HTTP = 1 << 7,          /* follow the requests on its sockets */
    PROCESS_ALLOCATIONS = 1 << 8,   /* a profile of allocation wants its probes */
};

#define PROCESS_OBSERVED (PROCESS_BLOCKS | PROCESS_DELAYED | PROCESS_ALLOCATIONS)

/* Where the tables of tail calls hold a profile of allocation. A causal one is at the slot. */
#define ALLOCATION_HOOK(slot) (PROCESS_SLOTS + (slot))

/* Why BPF rang the doorbell. It rings once per bit, until perfd clears that bit. */
enum attention {
    ATTENTION_RING = 1 << 0,
    ATTENTION_LIBRARIES = 1 << 1,
    ATTENTION_EXEC = 1 << 2,
    ATTENTION_ANCHOR = 1 << 3,
    ATTENTION_RUNTIME = 1 << 4,
    ATTENTION_HITS = 1 << 5,
    ATTENTION_HOOKS = 1 << 6, /* `asked_hooks` has grown */
};

/* One per slot and CPU. */
struct spending {
    __u64 ns[1 + DETAIL_CLASSES]; /* the cost of what always stays, and then of each class */
};

struct pause_mark {
    __u64 time_ns;
    __u64 gc_ns; /* the process's then, with the pause that was under way */
};

/* An OS thread that has hit no probe yet, as it last woke from polling. */
struct ghc_newcomer {
    struct pause_mark awake;
    __u64 tid;
};

/* One per slot. Markers only read it, so that it is not a point of contention. */
struct process_state {
    /* Written by perfd. Ids are those of perfd's PID namespace. */
    __u32 pid;
    __u32 anchor_tid; /* the thread that the probes are bound to */
    /* The first generation of probes in this program. 0 turns tracing off, as exec does. */
    __u32 epoch;
    __u32 generation;  /* the newest complete set of probes */
    __u64 epoch_ns;    /* when the epoch began */
    __u32 hooks_epoch; /* the generation since which PROCESS_HTTP has been set in this epoch */
    __u32 flags;
    /* The classes of detail.h that are not probed: set before they go, cleared once they are back.
     */
    __u32 missing_detail;
    __u32 detail_changes; /* raised just after each change of that */
    __u32 slice_era;      /* see bpf/ghc/eras.h */
    __u32
        first_losses; /* of a new thread, so that one which perfd has just forgotten shows a loss */
    __u32 wake_bytes;
    /* From the end of one hit's program to the start of the next; by whether the first is
     * single-stepped. 0 if unknown. */
    __u32 trap_ns[2];
    __u32 hit_ns[2];  /* what the guard charges for a whole hit, likewise */
    __u32 program_ns; /* what a hit's program took in the loop that measured it */
    __u32 counter_count;
    __u8 counter_ids[PROCESS_COUNTERS_MAX];
    __u32 migration_counters; /* a bit for each of those that counts cpu-migrations */
    struct ghc_layout layout;
    struct ghc_global gc_mode;

    /* Written by BPF, rarely. */
    __u32 gaps; /* added to every thread's losses; perfd raises it too */
    __u32 attention;
    __u32 asked_hooks;  /* sets that it has turned out to need, beside those of its scan */
    __u64 libraries_ns; /* when ATTENTION_LIBRARIES was raised */
    __u64 blind_ns;     /* when ATTENTION_EXEC or ATTENTION_ANCHOR was */
    __u64 end_ns;
    __u64 exited_cpu_ns;
    __u64 lost_markers;
    __u64 lost_records;
    __u64 lost_thread_ends; /* of threads that are `finished` in their table */
    __u64 lost_forks;       /* METER_LOST_FORKS */
    __u64 lost_pauses;
    __u64 lost_blocks;
    __u64 layout_errors;
    __u64 missed_switches;
    __u64 http_counts[HTTP_COUNTS];
    __u64 unseen_children; /* forked, and ended with neither an exec nor probes of their own */
    __u64 stopped_ns;      /* see bpf/stops.h */
    __u64 stop_begun_ns;   /* 0 while it runs */
    __u32 task_pointer_distance; /* see bpf/ghc/owner.h; it holds in that epoch */
    __u32 task_pointer_epoch;
    __u64 task_searched_ns; /* these four are bpf/ghc/current.h's */
    __u64 sole_table;       /* of the non-threaded runtime, which runs on sole_tid in that epoch */
    __u32 sole_tid;
    __u32 sole_epoch;
    __u64 transactions[GHC_TRANSACTIONS]; /* for these two, see bpf/ghc/waits.h */
    struct ghc_newcomer newcomers[GHC_NEWCOMERS];

    /* Written by the collecting thread, while the world is stopped. */
    __u64 gc_ns; /* without stops */
    __u64 gc_count;
    __u64 gc_begun_ns; /* 0 between collections */
    __u64 gc_ended_ns;
    __u64 gc_stopped_ns;            /* stopped_ns at the later of those two */
    __u64 gc_starts_ns[GC_HISTORY]; /* by gc_count; each less stopped_ns at the time */
    __u64 live_bytes;               /* after the last major collection that was seen, */
    __u64 live_ns;                  /* which ended then */
    __u64 padding[8]; /* keeps the next slot out of the cache line that a collection writes */
};

/* What a Haskell thread's lag was at three moments, the oldest first. See bpf/ghc/lag.h. */
enum {
    LAG_BUSY, /* the end of its last idle wait */
    LAG_READY,
    LAG_RUNNING,
    LAG_MARKS,
};

struct ghc_lag {
    struct lag_mark {
        __u64 time_ns;
        __u64 lag_ns;
    } marks[LAG_MARKS];
    __u64 first_ns;      /* when it was first seen */
    __u64 ready_cost_ns; /* the probes' total on ready_tid, the OS thread that made it ready */
    __u64 waker;         /* that thread's id plus one, or 0 */
    __u64 waker_lag_ns;
    __u64 woken; /* the last thread that it has woken since its own last wait, plus one; or 0 */
    struct lag_mark woken_mark; /* that thread's, then */
    __u32 ready_tid;
};

/* Why a thread is followed; records.h says what follows from that. */
struct following {
    __u8 marked; /* it has hit a marker */
    __u8 forked;
    __u8 in_job;
};

/* What is known of a Haskell thread's wait. It is all 0 while the thread runs. */
struct ghc_wait {
    __u64 waker;
    __u64 held_ns;     /* by how much pauses have prolonged it */
    __u64 gc_ns;       /* the process's, as it began */
    __u64 transaction; /* the address of its code */
    __u32 descriptor;  /* plus 1 */
    __u32 in_library;  /* on an MVar or in STM, so that a manager may end it */
};

/* A Haskell thread, in its process's own hash map, by id. */
struct ghc_thread {
    __u64 meters[METER_MAX];
    __u64 slices;
    __s64 alloc_counter; /* the runtime's, when last seen; it counts down */
    __u64 left_ns;       /* when its last slice ended; 0 while it runs */
    __u64 ready_ns;      /* since when it could run; 0 while it is blocked */
    __u64 ready_gc_ns;   /* the process's gc_ns, gc_count and stopped_ns then, or at left_ns */
    __u64 ready_gc_count;
    __u64 ready_stopped_ns;
    __u64 worker_cpu_ns; /* the kernel's total for worker_tid when the meters were last advanced */
    __u32 worker_tid;    /* the OS thread of its present or last slice */
    __u32 finished;      /* and the record that says so was lost */
    __u32 blocked_meter;
    __u32 losses;
    __u32 slice_era;
    struct following following;
    __u8 renewed;            /* it has had no slice in this era */
    __u8 role;               /* an enum ghc_role */
    struct pause_mark awake; /* for its next slice, should it be a manager */
    __u64 plain_frame; /* the code of the last frame under a wait that was found to be no handler */
    struct ghc_wait wait;
    struct wait_target target; /* of that */
    struct ghc_lag lag;
};
