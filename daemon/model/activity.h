/*
 * What all the threads of a process are doing, from its slice records. Between two records, a
 * thread on a CPU is taken to be using it; its next record gives the true total.
 */
#pragma once

#include "model/measure.h"
#include "model/thread.h"

#define ACTIVITY_THREADS_MAX 65536
#define ACTIVITY_LOG_MAX 65536 /* a window that spans more has an incomplete list of others */

struct activity;

struct activity_entry {
    struct thread_key thread;
    uint64_t cpu_ns;
    uint64_t alloc_bytes;
};

struct activity *activity_new(void);
void activity_free(struct activity *activity);

/* Where a runtime has threads, CPU time outside their slices is its own. Forgets all slices. */
void activity_set_runtime_threads(struct activity *activity, bool runtime_threads);

/* For when slices are probed again. */
void activity_forget_slices(struct activity *activity);

/* Introduces a thread that existed before the first record. */
void activity_seed(struct activity *activity, uint64_t tid, bool running, uint64_t cpu_ns,
                   uint64_t now_ns);

/* Takes a slice record or an OS thread's end. */
void activity_record(struct activity *activity, enum record_kind kind, uint64_t tid,
                     const uint64_t usage[USAGE_MAX]);

/* Gives the totals at `now_ns`, and returns the position in the log that goes with them. */
uint64_t activity_read(struct activity *activity, uint64_t now_ns, struct process_usage *usage);

/* Who ran, in order. Null if that position has been overwritten. */
const struct activity_entry *activity_log(const struct activity *activity, uint64_t position);
