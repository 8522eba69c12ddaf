/* The totals of a process and of its live threads, which send no records and must be asked. */
#pragma once

#include "session/tracee.h"

struct totals {
    const struct tracee *tracee;
    int64_t unthreaded_cpu_ns; /* of the process, less that of the threads whose end BPF sees */
    uint64_t final_cpu_ns;
    struct spending final_spending;

    struct thread_table threads; /* once dropped, it keeps its `threads_max` */
    uint32_t swept_era;          /* for unsliced.c */
    uint64_t reaped_ends;
    uint64_t reaped_ns;
    uint64_t *reaping; /* ids of threads that end once the records so far have been read */
    size_t reaping_count;
};

/* Notes what the process and its threads have used before tracing began. */
void totals_begin(struct totals *totals);

/* After a gap, in which threads came to and left their CPUs unseen. */
void totals_restart(struct totals *totals);

void totals_update(struct totals *totals);

/* Takes the last reading of the two below. */
void totals_stop(struct totals *totals);

/* CPU time of the whole process, from its start; and the cost of the session's probes. */
uint64_t totals_cpu_ns(const struct totals *totals);
struct spending totals_spending(const struct totals *totals);

void totals_drop_threads(struct totals *totals);

/*
 * Looks for a runtime's threads whose last record was lost: unless `now`, at most once a second. If
 * it returns true, the second function ends them once the records so far have been read.
 */
bool totals_begin_reaping(struct totals *totals, bool now);
void totals_finish_reaping(struct totals *totals);
