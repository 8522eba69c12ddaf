/* For those who need single windows, or records that are no part of the figures. */
#pragma once

#include "model/metrics.h"
#include "model/tags.h"
#include "model/thread.h"

/* It lasts for one call, but its tag lives as long as the model. */
struct window_view {
    uint64_t serial; /* never used again in this process */
    const struct tag *tag;
    struct thread_key thread; /* that opened it */
    const char *label;        /* or null */
    uint64_t start_ns;        /* CLOCK_MONOTONIC */
};

/* Embed it in the observer's own structure. `closed` and `record` may be null. */
struct observer {
    /* `sample` is null if the window was given up on or cut. */
    void (*closed)(struct observer *observer, const struct window_view *window,
                   const struct sample *sample);
    /* Gets the kinds from RECORD_FOR_OBSERVERS on. Only the head and its values are checked. */
    void (*record)(struct observer *observer, const struct record *record, size_t bytes);
    void (*destroy)(struct observer *observer);
    uint32_t process_flags; /* of PROCESS_OBSERVED, to be set while it observes */
    struct observer *prev, *next;
};
