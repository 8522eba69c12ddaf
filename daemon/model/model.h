/* From one process's records to its figures. No I/O and no clock, so it tests without root. */
#pragma once

#include "model/activity.h"
#include "model/observer.h"
#include "model/tally.h"
#include "support/config.h"

#define MODEL_THREADS_MAX 200000 /* live ones; the markers of any more count as lost */
#define MODEL_RECENTLY_ENDED 256
#define MODEL_IDLE_KEPT 4096

struct ended_thread {
    struct thread_key key;
    char *label;
};

struct model {
    /* The owner sets these, and may change them between records. */
    const struct config *config;
    struct metric_plan plans[THREAD_KIND_COUNT];
    struct activity *activity; /* owned; null unless the whole process is measured */

    struct observer *observers; /* a list that is not owned */

    struct tally *tallies;
    struct tag_table window_tags;
    struct tag_table point_tags;
    uint64_t dropped_markers;

    struct thread *threads;
    struct thread *last_thread;
    uint64_t last_serial;
    struct ended_thread recently_ended[MODEL_RECENTLY_ENDED];
    uint64_t ended_count;

    struct calls *calls; /* which calls.c keeps; null without --func and --usdt */

    /* The open windows, which pairing.c keeps. */
    struct window *by_age;
    struct window *numbered;
    struct window *spare;
    size_t window_count;
    uint64_t last_window_serial;
    uint64_t loss_era;
    bool losing;
};

struct model *model_new(const struct config *config);
void model_free(struct model *model);

/* A tally gets every window that closes from now until it is removed, which frees it. */
struct tally *model_add_tally(struct model *model);
void model_remove_tally(struct model *model, struct tally *tally);

/* Takes one record, aligned to 8 bytes. Returns false if it is malformed. */
bool model_record(struct model *model, const void *data, size_t bytes);

/*
 * Says whether markers were lost among the records that follow. A thread's own records show its
 * losses; this keeps windows that close on another thread from pairing across one.
 */
void model_expect_losses(struct model *model, bool losing);

/* Brings a live thread's totals up to date. With `baseline`, what it used so far is not counted. */
void model_thread_usage(struct model *model, struct thread_key key,
                        const struct thread_usage *usage, bool baseline);

/* For a thread whose record of its end was lost. Its other records must have been taken. */
void model_thread_ended(struct model *model, struct thread_key key);

/* A weak label, such as the OS's name of a thread, never replaces a proper one. */
void model_thread_label(struct model *model, struct thread_key key, const char *label, bool weak);

/* Calls `visit` for each window that is open on that thread, outermost first. */
void model_open_windows(struct model *model, struct thread_key key,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context);

/* The label of a thread that lives or has just ended, or null. */
char *model_label_of(struct model *model, struct thread_key key);

/*
 * For a pause in the tracing. Open windows are cut, and Haskell threads' totals start again from 0.
 * Those that end unseen are forgotten once there are more than MODEL_IDLE_KEPT.
 */
void model_pause(struct model *model);

/* Gives up on every open window, and ends the Haskell threads. For exec and the process's end. */
void model_end_program(struct model *model);
