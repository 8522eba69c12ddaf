/* Counts the progress of a causal profile, in virtual time, whatever the source of its windows. */
#pragma once

#include <perfd/delays.h>

#include "model/grammar.h"
#include "model/thread.h"

#define PROGRESS_TAG (DELAY_NO_TAG + 1) /* the one that marks a unit of work */
#define PROGRESS_OTHER_POINTS_MAX 16    /* ever new texts must leave room for the windows */
#define PROGRESS_CLOCKS 4096

/* A moment on a thread's virtual clock. */
struct virtual_time {
    uint64_t serial; /* of the experiment; 0 if the clock was unknown */
    uint64_t ns;
};

struct progress_tag {
    uint64_t identity;
    char *text;
    bool is_window;
    bool is_request;      /* of --http */
    uint64_t completions; /* points, and windows' ends */
};

/* From the first progress after `from_ns` to the first after `until_ns`, so no unit is cut. */
struct progress_trial {
    uint64_t serial;
    struct delay_plan plan;
    bool began, ended;
    uint64_t begin_ns, end_ns; /* virtual */
    uint64_t units;
    uint64_t latency_ns; /* of `latencies` windows together */
    uint64_t latencies;
    uint64_t completions[DELAY_TAGS_MAX];
};

struct progress {
    struct progress_tag tags[DELAY_TAGS_MAX];
    unsigned tag_count;
    unsigned other_points;
    bool tags_missed;
    struct progress_trial trial;
    /* By thread id. Only running threads need a place, since each sends its clock as it resumes. */
    struct progress_clock {
        uint64_t thread;
        struct delay_clock clock;
    } clocks[THREAD_KIND_COUNT][PROGRESS_CLOCKS];
};

struct progress *progress_new(const char *tag);
void progress_free(struct progress *progress);

/* The tag's place among `tags`, or DELAY_NO_TAG if there is no room. */
unsigned progress_number_tag(struct progress *progress, const struct marker *marker);

/* Ends the trial before. */
void progress_begin(struct progress *progress, uint64_t serial, const struct delay_plan *plan);

/* Takes a RECORD_DELAY. */
void progress_take_clock(struct progress *progress, uint64_t tid, const struct delay_clock *clock);

/* For the time of that thread's latest record. */
struct virtual_time progress_time(const struct progress *progress, struct thread_key thread,
                                  uint64_t time_ns);

/* Counts a point or an end, and returns its tag's number. `start` may be unknown. */
unsigned progress_count(struct progress *progress, struct thread_key thread,
                        const struct marker *marker, uint64_t time_ns, struct virtual_time start);

/* The same for a request that `thread` has answered. It has no start: it came by the real clock. */
void progress_count_request(struct progress *progress, struct thread_key thread, const char *route,
                            uint64_t time_ns);
