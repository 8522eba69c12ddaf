/* What the BPF programs write into a process's ring. */
#pragma once

#include <linux/types.h>

#define RECORD_TEXT_MAX 4096 /* with the NUL; a longer text is cut */
#define PROCESS_COUNTERS_MAX 12

/* A thread's running totals. Only differences between two readings mean anything. */
enum meter {
    METER_TIME, /* CLOCK_MONOTONIC */
    METER_CPU,
    METER_BLOCKED,
    METER_FAULTS,
    METER_SWITCHES,
    /* Haskell threads only. */
    METER_ALLOC,
    METER_GC,
    METER_BLOCKED_MVAR,
    METER_BLOCKED_STM,
    METER_BLOCKED_IO,
    METER_BLOCKED_DELAY,
    METER_BLOCKED_FOREIGN,
    METER_BLOCKED_OTHER,
    /* Two for each perf counter: its value, and the CPU time for which it did not count. */
    METER_COUNTERS,
    METER_MAX = METER_COUNTERS + 2 * PROCESS_COUNTERS_MAX,
};

#define METERS_OF_OS_THREAD METER_ALLOC

/* The values of the records that are not markers. */
enum usage {
    USAGE_TIME,
    USAGE_CPU, /* of the OS thread, but in RECORD_GHC_THREAD_END */
    USAGE_SLICES,
    USAGE_ALLOC,  /* the total at a Haskell thread's end, else that of the slice */
    USAGE_USER,   /* by the kernel's ticks */
    USAGE_SYSTEM, /* likewise */
    USAGE_GHC_THREAD,
    USAGE_MAX,
    /* The first bytes of its name, in RECORD_CPU_OUT of a thread that has never hit a probe. */
    USAGE_NAME = USAGE_GHC_THREAD,
};

enum record_kind {
    /* Markers: meters and a text. The first three have the values of their site kinds. */
    RECORD_START,
    RECORD_END,
    RECORD_POINT,
    RECORD_GHC_EVENT,
    RECORD_GHC_MARKER,
    /* A text alone. */
    RECORD_LABEL,
    RECORD_THREAD_NAME,
    RECORD_GHC_LABEL,
    /* Usage. An OS thread's end carries its name. */
    RECORD_THREAD_END,
    RECORD_GHC_THREAD_END,
    /* With PROCESS_SLICES: usage of an OS thread as it changes its work, and before a marker. */
    RECORD_CPU_IN,
    RECORD_CPU_OUT,
    RECORD_GHC_IN,
    RECORD_GHC_OUT,
    RECORD_GC_IN,
    RECORD_GC_OUT,
    /* A hit of a SITE_CALL: meters, and a struct call_hit in place of the text. */
    RECORD_CALL,
    /* With PROCESS_PAUSES: the times at which the world stopped and went on, as two values. */
    RECORD_GC_PAUSE,
    /* These three are described in samples.h. */
    RECORD_STACK,
    RECORD_GHC_BLOCKED,
    RECORD_GHC_UNBLOCKED,
};

#define RECORD_FOR_OBSERVERS RECORD_GC_PAUSE

struct call_hit {
    __u64 stack_pointer;
    __u32 generation;
    __u16 site; /* its index in that generation */
    __u8 flags; /* of enum call_flag */
    __u8 on_signal_stack;
};

/* `value_count` values follow, then `text_bytes` bytes of text with their NUL. */
struct record {
    __u8 kind;
    __u8 value_count;
    __u16 text_bytes;
    /* Changes whenever this thread may have lost a marker or a part of its totals. */
    __u32 losses;
    __u64 thread;
};
