/* A stretch of time over which a session's figures are collected. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct observer;
struct session;
struct tally;

/* What is counted for the process as a whole, and not by the model. */
struct process_totals {
    uint64_t time_ns;
    uint64_t blind_ns;
    uint64_t cpu_ns;   /* but for pauses in the tracing */
    uint64_t probe_ns; /* the estimated cost of the probes */
    uint64_t pauses;
    uint64_t paused_cpu_ns;
    uint64_t lost_markers;
    uint64_t lost_records;
    uint64_t layout_errors;
    uint64_t gc_count;
    uint64_t gc_ns;
};

struct span {
    uint64_t id;
    struct session *session;
    struct tally *tally;
    struct observer *observer; /* owned; or null */
    bool holds;                /* its owner is the process's tracer */
    bool by_user;
    double max_overhead_percent; /* that its owner asked for, or 0 */
    uint64_t start_unix_ns;
    struct process_totals start;
    struct span *prev, *next;             /* of the session */
    struct span *owner_prev, *owner_next; /* for whoever opened it */
};

/* Call it only from a waiter, when the records so far can be read. */
struct span *span_open(struct session *session);

/* The caller then calls session_advance, since the session may no longer be needed. */
void span_close(struct span *span);

/* Gives the span that observer, or none, and destroys the one before. */
void span_observe(struct span *span, struct observer *observer);

void span_mark_start(struct span *span);

/* The process's totals over the span so far. */
struct process_totals span_totals(const struct span *span);

/* The same, and they start again from that very reading. */
struct process_totals span_take_totals(struct span *span);
