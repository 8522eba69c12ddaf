/* One process's part of a timeline: from the replies of Timeline to events. */
#pragma once

#include "link/replies.h"
#include "timeline/events.h"
#include "timeline/links.h"
#include "timeline/reply.h"
#include "timeline/tracks.h"

enum gap_reason {
    GAP_LOST_MARKERS,
    GAP_LOST_GC_PAUSES,
    GAP_QUEUE_FULL,
    GAP_PAUSED,
    GAP_NO_PROBES,
    GAP_NO_TRACK,
    GAP_REASON_COUNT,
};

struct recording {
    struct events *events;
    const char *tag_glob;        /* or NULL */
    json_t *about;               /* owned; its entry in otherData */
    struct opened *opened;       /* owned */
    const struct report *report; /* of the span; NULL until its end, or if perfd gave none */
    struct region region;        /* of the report */
    int64_t pid;
    int64_t start_ns;
    int64_t now_ns; /* of the last reply */
    bool stopping;
    int64_t end_ns; /* once it is stopping; what ends later is left out */
    int64_t due;    /* entries from before then that are still in perfd */
    bool done;
    bool refused; /* perfd gives no more, though it is not done */

    struct tracks tracks;
    struct links links;
    struct gap pending[GAP_REASON_COUNT]; /* the next piece may continue it */
    int64_t loosen_at_ns; /* when the queue last overflowed, until the entries get there */

    int64_t windows, unclosed, gc_pauses, gaps;
    int64_t gap_ns[GAP_REASON_COUNT], gap_counts[GAP_REASON_COUNT];
};

/* Writes the events of one reply. Returns whether perfd has more at once. */
bool recording_take(struct recording *recording, const struct timeline_reply *reply);

/* Writes what is pending and the names, and completes `about`. */
void recording_finish(struct recording *recording);

/* After recording_finish: says what the timeline lacks, each line after `lead`. */
void recording_say_gaps(const struct recording *recording, const char *lead);

void recording_clear(struct recording *recording);
