/*
 * A runtime is a kind of program, or another source of windows. The rest of perfd knows it only by
 * this table of operations, and by the list in perfd/runtimes.h.
 */
#pragma once

#include "kernel/calibration.h"
#include "model/thread.h"
#include "runtime/cache.h"

struct target;

/* Whether a program has code that sends a runtime's markers. */
enum marker_use {
    MARKERS_UNUSED,
    MARKERS_POSSIBLE, /* its files do not tell */
    MARKERS_USED,
};

/* What the scan of one process has found of one runtime. The runtime's own struct begins with it.
 */
struct runtime {
    const struct runtime_ops *ops;
    struct runtime *next; /* of the same target */
    unsigned number;      /* in the list of runtimes */
    bool present;         /* `perfctl ps` lists the process for it */
    bool traceable;       /* it gives figures, if only of threads */
    bool makes_windows;   /* or could, if the program sent markers */
    bool hides_current;   /* without slices, a timer cannot tell which of its threads runs */
    enum marker_use marker_use;
    char version[16];                  /* empty if the files do not say */
    char refused[FINDINGS_REASON_MAX]; /* why it is not traced, and has no sites; or empty */
    uint64_t switch_address; /* of a byte that turns its markers on, or 0; see marker_switch.h */
};

struct target_request {
    const struct wanted *wanted;
    bool awaits_libraries; /* LIBRARY:SYMBOL is not unmet while no such library is loaded */
    bool probes_loader;
    bool http;
    const struct target *earlier; /* of the same process with the same `wanted`, or null */
};

/* One scan of a process. */
struct runtime_scan {
    pid_t pid;
    const struct target_request *request;
    struct target *target;
};

/* BPF's table of the threads that a runtime schedules itself. All zeroes is none. */
struct thread_table {
    const struct runtime_ops *ops;
    int fd;
    unsigned threads_max;
};

/* An entry of that table. */
struct runtime_thread {
    struct thread_key key;
    struct thread_usage usage;
    pid_t worker_tid;       /* the OS thread that runs it now, or 0 */
    uint64_t worker_cpu_ns; /* that thread's total when `usage` was last advanced */
    uint64_t left_ns;       /* when it last ran; 0 while it does */
    uint64_t ready_ns;      /* since when it could run; 0 while it is blocked */
    uint32_t slice_era;     /* in which those were written */
    bool finished;          /* and the record that says so was lost */
};

struct runtime_gauge {
    uint64_t value;
    const char *why_not; /* a constant; null if there is a value */
    bool is_passing;     /* that reason may not hold for the next reading */
};

/* What a runtime's own memory tells of it. */
struct runtime_gauges {
    struct runtime_gauge heap; /* in bytes */
    struct runtime_gauge threads;
    const char *no_live_bytes; /* why its collections do not give those; a constant, or null */
};

/* What a runtime's notes depend on, beside the scan. */
struct runtime_status {
    bool is_live; /* the process is still traced */
    bool held;    /* by `perfctl run`, from its start */
    bool switch_reachable, switch_on;
    bool switch_written; /* by perfd */
};

/* What a measurement has lost. */
struct runtime_losses {
    uint64_t layout_errors, unread_markers, records;
    unsigned threads_max;        /* of the last thread table; 0 if there was none */
    const uint64_t *http_counts; /* by enum http_count */
};

typedef void runtime_thread_found(void *context, const struct runtime_thread *thread);
typedef void runtime_label_found(void *context, struct thread_key thread, const char *label);
typedef void runtime_note_found(void *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Any operation may be null. */
struct runtime_ops {
    const char *name;     /* in reports; null for a source of windows that any program can have */
    const char *language; /* as in "Haskell code" */
    const char *marker_name;      /* in `perfctl ps` */
    const char *switch_name;      /* what its switch turns on, for the log */
    const char *func_advice;      /* follows the advice to install debug symbols for --func */
    size_t bytes;                 /* of its struct */
    enum thread_kind thread_kind; /* that its windows belong to */
    unsigned offers;              /* the needs of metrics that it can meet */
    unsigned marker_kinds;        /* how many of its site kinds, from the first, are markers */
    calibration_stand_in *stand_in;
    /* The class in perfd/detail.h of one of its site kinds, or 0 if such a site must stay. */
    unsigned (*site_detail)(unsigned kind);

    /* The scan, on a worker thread. `find` is given a file, and its result is cached. */
    finder *find;
    /* Each mapping of code, with what `find` gave. It may change the sites, and add to the target.
     */
    int (*add_file)(struct runtime *runtime, const struct runtime_scan *scan,
                    const struct mapped_file *file, struct findings *findings);
    int (*finish_scan)(struct runtime *runtime, const struct runtime_scan *scan,
                       struct failure *failure);
    void (*clear)(struct runtime *runtime);

    /* Each attach of a traceable runtime, on a worker thread. `threads` is null if there is a
     * table. */
    int (*prepare)(const struct runtime *runtime, struct kernel *kernel, int slot,
                   struct thread_table *threads);
    void (*attached)(const struct target *target, pid_t pid);
    /* The labels that its threads were given before the attach, if BPF cannot see those. */
    void (*read_labels)(const struct runtime *runtime, pid_t pid, runtime_label_found *found,
                        void *context);

    /* Now and then, on a worker thread, with a copy of its struct. */
    void (*read_gauges)(const struct runtime *runtime, int memory_fd,
                        struct runtime_gauges *gauges);

    /* The rest run on the event loop, and never wait. */
    void (*read_threads)(int table_fd, runtime_thread_found *found, void *context);
    /* A marker's text that BPF could not read, cut to `size` with its NUL. */
    bool (*read_text)(const struct runtime *runtime, uint64_t address, char *text, size_t size);
    /* Why it cannot meet some of those needs in this program, or null if it can. */
    const char *(*why_unmet)(const struct runtime *runtime, unsigned needs);
    void (*add_notes)(const struct runtime *runtime, const struct runtime_status *status,
                      runtime_note_found *add, void *context);
    void (*add_loss_notes)(const struct runtime_losses *losses, runtime_note_found *add,
                           void *context);
};

#define RUNTIME_DECLARATION(name) extern const struct runtime_ops name##_runtime;
RUNTIMES(RUNTIME_DECLARATION)
