/* Haskell threads that work, fork and take jobs, as records. */
#pragma once

#include "fixture.h"

#define THREADS 20000

/* Time passes only while a thread works, and it allocates a byte for each nanosecond. */
static uint64_t now_ns, used_ns[THREADS];

static inline void send_progress(struct fixture *fixture, uint64_t id, bool runs, uint64_t woken)
{
    uint64_t used = used_ns[id % THREADS];
    uint64_t values[] = {now_ns, THREAD_HASKELL, used, used, runs, woken};

    fixture_record(fixture, RECORD_PROGRESS, id, values, PROGRESS_VALUES, "");
}

static inline void work(struct fixture *fixture, uint64_t id, uint64_t ns)
{
    now_ns += ns;
    used_ns[id % THREADS] += ns;
    send_progress(fixture, id, false, 0);
}

static inline void read_meters(struct fixture *fixture, uint64_t id)
{
    fixture->meters[METER_TIME] = now_ns;
    fixture->meters[METER_CPU] = fixture->meters[METER_ALLOC] = used_ns[id % THREADS];
}

static inline void mark(struct fixture *fixture, uint64_t id, const char *text)
{
    read_meters(fixture, id);
    fixture_record(fixture, RECORD_GHC_EVENT, id, fixture->meters, METER_MAX, text);
    send_progress(fixture, id, false, 0);
}

static inline void job(struct fixture *fixture, uint64_t id, enum job_action action,
                       uint64_t handle)
{
    struct {
        struct record head;
        uint64_t meters[METER_MAX];
        struct job_hit hit;
    } record = {{RECORD_JOB, METER_MAX, sizeof(struct job_hit), 0, id},
                .hit = {handle, action, THREAD_HASKELL}};

    read_meters(fixture, id);
    memcpy(record.meters, fixture->meters, sizeof(record.meters));
    assert_true(model_record(fixture->model, &record, sizeof(record)));
    send_progress(fixture, id, false, 0);
}

static inline void spawn(struct fixture *fixture, uint64_t parent, uint64_t child)
{
    uint64_t values[FORK_VALUES] = {now_ns, THREAD_HASKELL, child, THREAD_HASKELL};

    used_ns[child % THREADS] = 0;
    fixture_record(fixture, RECORD_FORK, parent, values, FORK_VALUES, "");
}

static inline void end(struct fixture *fixture, uint64_t id)
{
    uint64_t used = used_ns[id % THREADS];
    uint64_t usage[USAGE_MAX] = {[USAGE_TIME] = now_ns, [USAGE_CPU] = used, [USAGE_ALLOC] = used};

    fixture_record(fixture, RECORD_GHC_THREAD_END, id, usage, USAGE_MAX, "");
}

static inline struct stat_summary sum(const struct fixture *fixture, const char *tag,
                                      enum metric metric)
{
    struct stat_summary sum = {0};

    for (const struct row *row = fixture->tally->rows; row; row = row->hh.next) {
        if (strcmp(row->key.tag->text, tag) != 0)
            continue;
        sum.count += figures_stat(&row->figures, metric)->count;
        sum.total += figures_stat(&row->figures, metric)->total;
    }
    return sum;
}

static inline void waited(struct fixture *fixture, uint64_t id, uint64_t waker, uint64_t ns)
{
    uint64_t values[WAITED_VALUES] = {now_ns - ns, now_ns, WAIT_BLOCKED_MVAR, ns, waker};

    fixture->meters[METER_BLOCKED] += ns;
    fixture->meters[METER_BLOCKED_MVAR] += ns;
    fixture_record(fixture, RECORD_WAIT, id, values, WAITED_VALUES, "");
}
