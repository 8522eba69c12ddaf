/*
 * The metric table: every metric of a window, in the order of reports. A row gives METRIC_<id>, and
 * with it a place in the JSON, the tables, CSV, the history and Prometheus. Its first word says
 * where the value comes from:
 *
 *   DERIVED        model/measure.c works it out.
 *   OS_METER       The gain of METER_<id>, a running total that BPF keeps for every thread.
 *   RUNTIME_METER  The same, for a runtime's own threads only.
 *   WAIT           A RUNTIME_METER that is a cause of waiting, so a part of blocked_ns.
 *
 * The columns are the id, the name, the unit, the heading, the id of the metric that it is a part
 * of, and then any other fields of struct metric_info (lib/metric.h). The heading is the name less
 * its ending, which is _ns or _bytes; the name of a count has none.
 */
#pragma once

/* clang-format off */
#define METRIC_ROWS(DERIVED, OS_METER, RUNTIME_METER, WAIT)                                        \
    DERIVED(WALL, "wall_ns", "ns", "wall", NONE, .in_totals = true,                                \
        .exported = {"perfd_window_wall_seconds", "Wall time per window.", 1000})                  \
    OS_METER(CPU, "cpu_ns", "ns", "cpu", WALL, .in_totals = true,                                  \
        .part_title = "on cpu", .cause = "On a CPU",                                               \
        .exported = {"perfd_window_cpu_seconds", "The thread's CPU time per window.", 1000})       \
    /* It is what remains of the wall time, so without gc_ns it would hold the pauses. */          \
    DERIVED(RUNQUEUE, "runqueue_ns", "ns", "runqueue", WALL, .in_totals = true,                    \
        .part_title = "runqueue", .cause = "Waiting for a CPU",                                    \
        .needs = NEEDS_RUN_DELAY | NEEDS_GC)                                                       \
    OS_METER(BLOCKED, "blocked_ns", "ns", "blocked", WALL, .in_totals = true,                      \
        .part_title = "blocked", .cause = "Blocked", .needs = NEEDS_RUN_DELAY)                     \
    RUNTIME_METER(GC, "gc_ns", "ns", "gc", WALL, .in_totals = true,                                \
        .part_title = "gc", .cause = "GC pause", .needs = NEEDS_HASKELL | NEEDS_GC)                \
    WAIT(BLOCKED_MVAR, "blocked_mvar_ns", "ns", "blocked_mvar", BLOCKED, .reason = "mvar",         \
        .part_title = "MVar", .cause = "Blocked on an MVar",                                       \
        .needs = NEEDS_HASKELL | NEEDS_WAKEUPS, .frame = "[blocked on MVar]")                      \
    WAIT(BLOCKED_STM, "blocked_stm_ns", "ns", "blocked_stm", BLOCKED, .reason = "stm",             \
        .part_title = "STM", .cause = "Blocked in STM",                                            \
        .needs = NEEDS_HASKELL | NEEDS_WAKEUPS, .frame = "[blocked on STM]")                       \
    WAIT(BLOCKED_IO, "blocked_io_ns", "ns", "blocked_io", BLOCKED, .reason = "io",                 \
        .part_title = "I/O", .cause = "Blocked on I/O",                                            \
        .needs = NEEDS_HASKELL | NEEDS_WAKEUPS, .frame = "[blocked on I/O]")                       \
    WAIT(BLOCKED_DELAY, "blocked_delay_ns", "ns", "blocked_delay", BLOCKED, .reason = "delay",     \
        .part_title = "delay", .cause = "Blocked in threadDelay",                                  \
        .needs = NEEDS_HASKELL | NEEDS_WAKEUPS, .frame = "[blocked on delay]")                     \
    WAIT(BLOCKED_FOREIGN, "blocked_foreign_ns", "ns", "blocked_foreign", BLOCKED,                  \
        .reason = "foreign", .part_title = "foreign call", .cause = "Blocked in a foreign call",   \
        .needs = NEEDS_HASKELL | NEEDS_RUN_DELAY)                                                  \
    /* The model moves these waits here from the causes as which BPF metered them. */              \
    DERIVED(BLOCKED_FORKS, "blocked_forks_ns", "ns", "blocked_forks", BLOCKED,                     \
        .part_title = "forks", .cause = "Waiting for its forks",                                   \
        .needs = NEEDS_HASKELL | NEEDS_FORKS | NEEDS_WAKEUPS)                                      \
    WAIT(BLOCKED_OTHER, "blocked_other_ns", "ns", "blocked_other", BLOCKED, .reason = "other",     \
        .part_title = "other", .cause = "Blocked", .needs = NEEDS_HASKELL)                         \
    /* Only a thread's outermost window has it: see model/queue.h. */                              \
    DERIVED(QUEUED, "queued_ns", "ns", "queued", NONE, .needs = NEEDS_RUN_DELAY)                   \
    RUNTIME_METER(ALLOC, "alloc_bytes", "bytes", "alloc", NONE, .in_totals = true,                 \
        .needs = NEEDS_HASKELL | NEEDS_ALLOC,                                                      \
        .exported = {"perfd_window_alloc_bytes", "The Haskell thread's allocation per window.",    \
                     100})                                                                         \
    DERIVED(CPU_WITH_FORKS, "cpu_with_forks_ns", "ns", "cpu_with_forks", NONE, .in_totals = true,  \
        .leads_for = "cpu_ns", .needs = NEEDS_FORKS,                                               \
        .exported = {"perfd_window_cpu_with_forks_seconds",                                        \
                     "CPU time per window, with the threads that worked for it.", 1000})           \
    DERIVED(ALLOC_WITH_FORKS, "alloc_with_forks_bytes", "bytes", "alloc_with_forks", NONE,         \
        .in_totals = true, .leads_for = "alloc_bytes",                                             \
        .needs = NEEDS_HASKELL | NEEDS_ALLOC | NEEDS_FORKS,                                        \
        .exported = {"perfd_window_alloc_with_forks_bytes",                                        \
                     "Allocation per window, with the threads that worked for it.", 100})          \
    DERIVED(FORKS, "forks", "count", "forks", NONE, .in_totals = true, .needs = NEEDS_FORKS)       \
    DERIVED(PROCESS_CPU, "process_cpu_ns", "ns", "process_cpu", NONE,                              \
        .needs = NEEDS_WHOLE_PROCESS)                                                              \
    DERIVED(GC_CPU, "gc_cpu_ns", "ns", "gc_cpu", NONE,                                             \
        .needs = NEEDS_WHOLE_PROCESS | NEEDS_HASKELL | NEEDS_GC)                                   \
    DERIVED(RTS_CPU, "rts_cpu_ns", "ns", "rts_cpu", NONE,                                          \
        .needs = NEEDS_WHOLE_PROCESS | NEEDS_HASKELL | NEEDS_GC)                                   \
    DERIVED(PROBE, "probe_ns", "ns", "probe", NONE, .in_totals = true, .needs = NEEDS_PRICE)       \
    DERIVED(PROCESS_USER, "process_user_ns", "ns", "process_user", PROCESS_CPU,                    \
        .part_title = "user", .estimated = true, .needs = NEEDS_WHOLE_PROCESS)                     \
    DERIVED(PROCESS_SYSTEM, "process_system_ns", "ns", "process_system", PROCESS_CPU,              \
        .part_title = "system", .estimated = true, .needs = NEEDS_WHOLE_PROCESS)

#define METRIC_SKIP(...)
#define OS_METER_ROWS(ROW) METRIC_ROWS(METRIC_SKIP, ROW, METRIC_SKIP, METRIC_SKIP)
#define RUNTIME_METER_ROWS(ROW) METRIC_ROWS(METRIC_SKIP, METRIC_SKIP, ROW, METRIC_SKIP)
#define WAIT_ROWS(ROW) METRIC_ROWS(METRIC_SKIP, METRIC_SKIP, METRIC_SKIP, ROW)

#define PROCESS_COUNTERS_MAX 12

#define METER_OF_ROW(id, ...) METER_##id,

/* A thread's running totals. Only differences between two readings mean anything. */
enum meter {
    METER_TIME, /* CLOCK_MONOTONIC */
    /*
     * Time less CPU and blocked time grows while a thread could run and does not. This is what that
     * was as the thread was made or last woken, or 0 if that went unseen.
     */
    METER_QUEUE_BASE,
    OS_METER_ROWS(METER_OF_ROW)
    METER_FAULTS,
    METER_SWITCHES,
    METER_LOST_FORKS, /* the process's, as it is at a marker: see records.h */
    METER_PROBE_CPU,  /* the part of METER_CPU that the probes took */
    METER_PROBE_WAIT, /* the part of the other time that they caused */
    RUNTIME_METER_ROWS(METER_OF_ROW)
    WAIT_ROWS(METER_OF_ROW)
    /* Two for each perf counter: its value, and the CPU time for which it did not count. */
    METER_COUNTERS,
    METER_MAX = METER_COUNTERS + 2 * PROCESS_COUNTERS_MAX,
};

#define WAIT_OF_ROW(id, ...) WAIT_##id,

enum wait_cause {
    WAIT_ROWS(WAIT_OF_ROW)
    WAIT_CAUSES,
};
/* clang-format on */

#define METERS_OF_OS_THREAD (METER_PROBE_WAIT + 1)
#define METER_FIRST_WAIT (METER_COUNTERS - WAIT_CAUSES)
