/* What the BPF programs write into a process's ring. */
#pragma once

#include <linux/types.h>

#include <perfd/metrics.h>

#define RECORD_TEXT_MAX 4096 /* with the NUL; a longer text is cut */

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
    USAGE_OWNER = USAGE_SLICES, /* an enum thread_owner, in the records of PROCESS_SLICES */
};

/* Whose work an OS thread of a Haskell program does outside slices. */
enum thread_owner {
    OWNER_UNKNOWN,
    OWNER_RUNTIME,
    OWNER_PROGRAM,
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
    /* A Haskell marker whose text was not in memory: meters, and a struct unread_text for it. */
    RECORD_GHC_UNREAD,
    /* These two are described in http.h. */
    RECORD_HTTP_BEGIN,
    RECORD_HTTP_END,
    /* Who works for which window. These are described below. */
    RECORD_FORK,
    RECORD_PROGRESS,
    RECORD_WAIT,
    RECORD_JOB,
    /* What kept a thread off its CPU. Neither is counted if it is lost. */
    RECORD_SLEEP,
    RECORD_THROTTLE,   /* two values: from when until when a cgroup's limit held up some thread */
    RECORD_GHC_SAMPLE, /* what a Haskell thread did while slices were not probed; see below */
    RECORD_DELAY,      /* a thread's virtual clock in a causal profile; see delays.h */
    RECORD_GC_PAUSE,   /* with the values of enum pause_value */
    /* These three are described in samples.h. */
    RECORD_STACK,
    RECORD_GHC_BLOCKED,
    RECORD_GHC_UNBLOCKED,
};

#define RECORD_FOR_OBSERVERS RECORD_GC_PAUSE

enum pause_value {
    PAUSE_BEGUN_NS, /* when the world stopped */
    PAUSE_ENDED_NS,
    PAUSE_LENGTH_NS, /* without stops of the whole process */
    PAUSE_IS_MAJOR,
    PAUSE_VALUES,
};

enum thread_kind {
    THREAD_OS,
    THREAD_HASKELL,
    THREAD_KIND_COUNT,
};

/*
 * A thread is followed once it has hit a marker, or if a followed thread forked it. Only followed
 * threads send the four records below, and each sends the record of its end. Whenever one of those
 * five is lost, or a child cannot be followed, the process's METER_LOST_FORKS grows.
 *
 * RECORD_FORK, whose `thread` is the parent. It precedes all records of the child, whose METER_CPU
 * and METER_ALLOC begin at 0. A runtime's own OS threads are nobody's children. An OS thread
 * that is made in a foreign call can have a parent of each kind, in two records of one time.
 *
 * A forked OS thread that calls into Haskell, as forkOS's does, hands its place to the Haskell
 * thread of that call, which hands it back just before it ends. The two count as one fork.
 */
enum fork_value {
    FORK_TIME,
    FORK_PARENT_KIND,
    FORK_CHILD,
    FORK_CHILD_KIND,
    FORK_IN_PLACE,  /* 1 if the parent, after a last progress record, stops working for windows */
    FORK_CHILD_CPU, /* what is not to be billed of a child that gets its place back; else 0 */
    FORK_VALUES,
};

/*
 * RECORD_PROGRESS, of a thread that was forked or is in a job: as it gets and leaves a CPU, and as
 * it wakes another thread. Its markers and the record of its end give the same totals. A marker
 * shows that it runs.
 */
enum progress_value {
    PROGRESS_TIME,
    PROGRESS_KIND,
    PROGRESS_CPU,
    PROGRESS_ALLOC,
    PROGRESS_RUNNING, /* 1 if its CPU time grows with the clock from now on, else 0 */
    PROGRESS_WOKEN,   /* the Haskell thread that it is waking, or 0 */
    PROGRESS_VALUES,
};

/*
 * RECORD_WAIT, of a Haskell thread as it runs again, and before its next marker. RECORD_SLEEP is
 * the same for a sleep in the kernel, of a followed thread of either kind. In place of the text,
 * either may have the start of a struct wait_target.
 */
enum waited_value {
    WAITED_FROM,
    WAITED_UNTIL,      /* when it became ready */
    WAITED_CAUSE,      /* an enum wait_cause */
    WAITED_NS,         /* what the meter of that cause gained by this wait */
    WAITED_WAKER,      /* the Haskell thread that ended the wait, or 0 */
    WAITED_DESCRIPTOR, /* plus 1, or 0 */
    WAITED_SYSCALL,    /* the number of the one in which a foreign call slept plus 1, or 0 */
    WAITED_PAUSED_NS,  /* the collector's pauses in that time */
    WAITED_KIND,       /* of the thread */
    WAITED_VALUES,
};

/* A sample from the timer stands for its period, which is about this. */
#define SAMPLE_PERIOD_NS 1618034

enum sample_value {
    SAMPLE_TIME,
    SAMPLE_CPU,          /* an estimate, which the thread's METER_CPU does not include */
    SAMPLE_UNSEEN_ALLOC, /* what its METER_ALLOC has just gained from the time without slices */
    SAMPLE_CALLER,       /* of a callback: the thread whose foreign call it is in, plus 1; else 0 */
    SAMPLE_VALUES,
};

enum target_kind {
    TARGET_NONE,
    TARGET_TCP, /* the name of these two is the peer's address, of 4 or 16 bytes */
    TARGET_UDP,
    TARGET_UNIX, /* the peer's path, as in a struct sockaddr_un */
    TARGET_SOCKET,
    TARGET_PIPE, /* these two have the last part of their path, which is cut if it is long */
    TARGET_FILE,
    TARGET_BLACK_HOLE,
    TARGET_KINDS,
};

#define TARGET_HEAD_BYTES 4

/* What a thread waits for, as it was when the wait began. */
struct wait_target {
    __u8 kind;
    __u8 name_bytes; /* 0 if it has none */
    __be16 port;     /* the peer's */
    char name[108];
};

/*
 * RECORD_JOB, of either kind of thread: meters as in its markers, and a struct job_hit in place of
 * the text.
 */
enum job_action {
    JOB_OFFER, /* the handle now stands for the windows that the thread has open or works for */
    JOB_BEGIN, /* it works for those, in place of any others; a handle may serve many times */
    JOB_END,   /* it works again for what it did before its first JOB_BEGIN */
};

struct job_hit {
    __u64 handle; /* chosen by the program, and unique in the process; 0 stands for no window */
    __u32 action;
    __u32 kind; /* an enum thread_kind */
};

struct unread_text {
    __u64 address;
    __u64 kind; /* RECORD_GHC_EVENT or RECORD_GHC_MARKER */
};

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

struct wait_record {
    struct record record;
    __u64 values[WAITED_VALUES];
    struct wait_target target;
};
