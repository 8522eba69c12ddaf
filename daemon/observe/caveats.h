/* What a span's figures hold, what they lack and why, and what else their reader should know. */
#pragma once

#include "model/figures.h"
#include "observe/span.h"

#define COLUMNS_MAX (METRIC_NAMED_COUNT + EVENTS_MAX)
#define NOTES_MAX (TARGET_NOTES_MAX + 22)
#define NOTE_BYTES 512

/* A metric under the name that reports give it. */
struct column {
    const char *name;
    const char *unit;
    enum metric metric;
    const char *unavailable; /* the reason, or null */
};

/* The texts belong to the session. */
struct caveats {
    struct column columns[COLUMNS_MAX];
    size_t column_count;
    const char *no_ticks; /* why user and system time are unavailable, or null */
    const char *clamped;  /* the note on parts that were cut to fit the wall time, or null */
    unsigned missing;     /* the set of model/outages.h, during the span or one of its windows */
    char notes[NOTES_MAX][NOTE_BYTES];
    size_t note_count;
};

/* `span` may be null, for what holds of the session as a whole. */
void caveats_collect(const struct session *session, const struct span *span,
                     struct caveats *caveats);

/* Why the scanned process cannot be traced. Returns -ENODATA. */
int caveats_no_markers(const struct session *session, struct failure *failure);

/* The legend of the span's rows, with or without the corrected times. The caller clears it. */
void caveats_legend(const struct caveats *caveats, bool corrected, struct legend *legend);
