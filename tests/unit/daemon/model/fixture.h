/* A model with one tally, and ways to write records to it as BPF would. */
#pragma once

#include "unit.h"

#include <stdio.h>

#include "model/model.h"
#include "model/pairing.h"

#define ALL_NEEDS                                                                                  \
    (NEEDS_HASKELL | NEEDS_GC | NEEDS_ALLOC | NEEDS_RUN_DELAY | NEEDS_WHOLE_PROCESS |              \
     NEEDS_FORKS | NEEDS_WAKEUPS)

struct fixture {
    struct spellings spellings;
    struct model *model;
    struct tally *tally;
    uint32_t losses;
    uint64_t meters[METER_MAX];
};

static inline int fixture_setup(void **state)
{
    struct fixture *fixture = calloc(1, sizeof(*fixture));

    fixture->model = model_new(&fixture->spellings);
    fixture->tally = model_add_tally(fixture->model);
    for (unsigned kind = 0; kind < THREAD_KIND_COUNT; kind++)
        fixture->model->plans[kind].wanted = metric_set_possible(ALL_NEEDS);
    *state = fixture;
    return 0;
}

static inline int fixture_teardown(void **state)
{
    struct fixture *fixture = *state;

    model_free(fixture->model);
    free(fixture);
    return 0;
}

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

static inline void fixture_record(struct fixture *fixture, enum record_kind kind, uint64_t thread,
                                  const uint64_t *values, size_t value_count, const char *text)
{
    static struct {
        struct record head;
        uint64_t values[METER_MAX + RECORD_TEXT_MAX / 8];
    } record;
    size_t text_bytes = strlen(text) + 1;

    record.head = (struct record){kind, value_count, text_bytes, fixture->losses, thread};
    if (value_count)
        memcpy(record.values, values, 8 * value_count);
    memcpy(record.values + value_count, text, text_bytes);
    assert_true(
        model_record(fixture->model, &record, sizeof(record.head) + 8 * value_count + text_bytes));
}

/* A Haskell event at `time_ns`, from a thread that is on a CPU for half of all time. */
static inline void fixture_event(struct fixture *fixture, uint64_t thread, uint64_t time_ns,
                                 const char *text)
{
    fixture->meters[METER_TIME] = time_ns;
    fixture->meters[METER_CPU] = time_ns / 2;
    fixture_record(fixture, RECORD_GHC_EVENT, thread, fixture->meters, METER_MAX, text);
}

static inline void fixture_end_thread(struct fixture *fixture, uint64_t thread, uint64_t cpu_ns)
{
    uint64_t usage[USAGE_MAX] = {[USAGE_CPU] = cpu_ns, [USAGE_SLICES] = 1};

    fixture_record(fixture, RECORD_GHC_THREAD_END, thread, usage, USAGE_MAX, "");
}

static inline const struct row *fixture_row(const struct fixture *fixture, const char *tag)
{
    const struct row *row = fixture->tally->rows;

    while (row && strcmp(row->key.tag->text, tag) != 0)
        row = row->hh.next;
    if (!row)
        abort();
    return row;
}

struct fixture_sums {
    uint64_t windows, wall_ns, points, unmatched_end, unclosed, cut, broken, evicted, late_ends,
        crossed;
};

static inline struct fixture_sums fixture_sum(const struct fixture *fixture)
{
    struct fixture_sums sums = {0};

    for (const struct row *row = fixture->tally->rows; row; row = row->hh.next) {
        sums.windows += row->figures.sums[TAG_WINDOWS];
        sums.wall_ns += row->figures.stats[METRIC_WALL].total;
    }
    for (const struct tag_counts *counts = fixture->tally->tags; counts; counts = counts->hh.next) {
        sums.points += counts->sums[TAG_POINTS];
        sums.unmatched_end += counts->sums[TAG_UNMATCHED_END];
        sums.unclosed += counts->sums[TAG_UNCLOSED];
        sums.cut += counts->sums[TAG_CUT];
        sums.broken += counts->sums[TAG_BROKEN];
        sums.evicted += counts->sums[TAG_EVICTED];
        sums.late_ends += counts->sums[TAG_LATE_ENDS];
        sums.crossed += counts->sums[TAG_CROSSED];
    }
    return sums;
}
