/* The stretches of time for which a timeline is incomplete, and why. */
#pragma once

#include "session/session.h"

#define GAPS_MAX 64 /* that wait to be taken; a further one widens the last of its kind */

enum gap_kind {
    GAP_LOST_MARKERS,
    GAP_LOST_GC_PAUSES,
    GAP_QUEUE_FULL,
    GAP_PAUSED,
    GAP_NO_PROBES,
    GAP_KIND_COUNT,
};

struct gap {
    enum gap_kind kind;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count; /* of what was lost; 0 if that is unknown */
};

struct gaps {
    const struct session *session;
    struct gap list[GAPS_MAX + GAP_KIND_COUNT];
    size_t count;
    uint64_t start_ns;

    bool dropping; /* nothing has been queued since the last drop */
    uint64_t dropped_ns;

    /* What the list accounts for, and a time at which that was all. */
    uint64_t lost_markers;
    uint64_t lost_pauses;
    uint64_t blind_ns;
    uint64_t lifts;
    bool paused;
    uint64_t looked_ns;
};

void gaps_begin(struct gaps *gaps, const struct session *session);

/*
 * Notes what was lost since the last look. `past_ns` is any time that has passed. BPF only counts
 * losses, so their gap reaches from the look before to this one.
 */
void gaps_look(struct gaps *gaps, uint64_t past_ns);

/* As gaps_look, and also notes a gap that still lasts. Returns the time, or the process's end. */
uint64_t gaps_settle(struct gaps *gaps);

/* Something that ended then found no room in the queue. */
void gaps_drop(struct gaps *gaps, uint64_t time_ns);
