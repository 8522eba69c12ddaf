/* A stretch of time over which a session's figures are collected. */
#pragma once

#include "session/session.h"

struct span {
    struct hold hold;
    uint64_t id;
    struct session *session;
    struct tally *tally;
    struct observer *observer; /* owned; or null */
    uint64_t start_unix_ns;
    struct process_totals start;
    struct span *owner_prev, *owner_next; /* for whoever opened it */
};

/* Starts a span that waited for a program with markers with that program. */
extern struct session_listener span_listener;

/* Call it only from a waiter, when the records so far can be read. */
struct span *span_open(struct session *session, bool by_user, double max_overhead_percent,
                       unsigned unneeded_detail);
void span_close(struct span *span);

/* A session's spans, oldest first. Both give null at the end. */
struct span *span_first(const struct session *session);
struct span *span_next(const struct span *span);

/* False for one that said it needs none: they may then have had no probes. */
bool span_sees_markers(const struct span *span);

/* The oldest that does, or else the oldest. */
struct span *span_first_of_windows(const struct session *session);

/* Gives the span that observer, or none, and destroys the one before. */
void span_observe(struct span *span, struct observer *observer);

void span_mark_start(struct span *span);

/* The process's totals over the span so far. */
struct process_totals span_totals(const struct span *span);

/* The same, and they start again from that very reading. */
struct process_totals span_take_totals(struct span *span);

/* The set of model/outages.h that was missing at some time since it began. */
unsigned span_missing(const struct span *span);
