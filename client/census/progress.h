/* A progress bar on stderr, if that is a terminal, and the signals that end the work. */
#pragma once

#include "support/interval.h"

struct progress {
    const struct interval *interval;
    const char *label;
    int64_t next_look_ns, next_drawing_ns;
    bool drawn, interrupted;
};

/* Nothing is drawn for work that is over in a moment. */
void progress_begin(struct progress *progress, const struct interval *interval, const char *label);

/* For a walk over a heap; `context` is a struct progress. Both counts are 0 during a wait for a
 * collection. Returns false once a signal has come. */
bool progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* Shows a line in the bar's place. */
void progress_say(struct progress *progress, const char *text);
void progress_erase(struct progress *progress);
