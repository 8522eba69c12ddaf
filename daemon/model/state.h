/* What the parts of the model share. model.h is what it offers to the rest of perfd. */
#pragma once

#include "model/activity.h"
#include "model/grammar.h"
#include "model/observer.h"
#include "model/outages.h"
#include "model/progress.h"
#include "model/tally.h"
#include "model/waits.h"

#define MODEL_THREADS_MAX 200000 /* live ones; the markers of any more count as lost */
#define MODEL_RECENT_THREADS 64
#define MODEL_RECENTLY_ENDED 256
#define MODEL_IDLE_KEPT 4096
#define MODEL_GAP_OPEN UINT64_MAX

struct ended_thread {
    struct thread_key key;
    char *label;
};

struct model {
    /* The owner sets these, and may change them between records. */
    const struct spellings *spellings;
    struct metric_plan plans[THREAD_KIND_COUNT];
    struct activity *activity; /* owned; null unless the whole process is measured */
    struct progress *progress; /* not owned; null unless under a causal profile */
    /* Gets the string at an address of the process, cut to `size` with its NUL. May be null. */
    bool (*read_text)(void *owner, uint64_t address, char *text, size_t size);
    void *owner;
    struct outages outages;

    struct observer *observers; /* a list that is not owned */

    struct tally *tallies;
    struct tag_table window_tags;
    struct tag_table point_tags;
    uint64_t dropped_markers;
    bool has_marked; /* a marker or a call has come, and not only HTTP requests */

    /* The threads, which threads.c keeps. */
    struct thread *threads;
    struct thread *recent_threads[MODEL_RECENT_THREADS]; /* by id; spares most look-ups */
    uint64_t last_serial;
    struct ended_thread recently_ended[MODEL_RECENTLY_ENDED];
    uint64_t ended_count;

    struct calls *calls; /* which calls.c keeps; null without --func and --usdt */

    struct routes *routes;          /* these two requests.c keeps */
    struct connection *connections; /* that have open requests */

    size_t worker_count;       /* which forks.c keeps */
    struct offer *offers;      /* which jobs.c keeps: by handle, oldest first */
    uint64_t forgotten_serial; /* the newest window that was open as its handle was evicted */

    size_t wait_bytes; /* these two waits.c keeps */
    struct throttles throttles;

    /* The open windows, which pairing.c keeps. */
    struct window *by_age;
    struct window *numbered;
    struct window *spare;
    size_t window_count;
    uint64_t last_window_serial;
    uint64_t loss_era;
    bool losing;
    enum window_fate gap_fate; /* of windows that began in the last pause or loss */
    uint64_t gap_end_ns;       /* 0 if there was none; MODEL_GAP_OPEN until a marker follows it */
};
