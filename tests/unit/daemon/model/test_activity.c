#include "daemon/model/fixture.h"

#define LIBRARY_TID 900

static void slice(struct fixture *fixture, enum record_kind kind, uint64_t tid, uint64_t time_ns,
                  uint64_t cpu_ns, uint64_t ghc_thread)
{
    uint64_t usage[USAGE_MAX] = {
        [USAGE_TIME] = time_ns, [USAGE_CPU] = cpu_ns, [USAGE_GHC_THREAD] = ghc_thread};

    /* As BPF has it, which can ask a thread only while that is current. */
    if (tid != LIBRARY_TID && kind != RECORD_CPU_IN)
        usage[USAGE_OWNER] = OWNER_RUNTIME;
    fixture_record(fixture, kind, tid, usage, USAGE_MAX, "");
}

static void process_time_splits_into_threads_gc_and_runtime(void **state)
{
    struct fixture *fixture = *state;
    const struct row *row;

    fixture->model->activity = activity_new();
    activity_set_runtime_threads(fixture->model->activity, true);
    slice(fixture, RECORD_GHC_IN, 100, 0, 0, 1);
    slice(fixture, RECORD_GHC_IN, 101, 0, 0, 2);
    fixture_event(fixture, 1, 100, "START:w");
    slice(fixture, RECORD_GHC_OUT, 100, 200, 200, 1);
    slice(fixture, RECORD_GHC_OUT, 101, 210, 210, 2);
    slice(fixture, RECORD_GC_IN, 100, 220, 220, 0);
    slice(fixture, RECORD_GC_OUT, 100, 300, 300, 0);
    slice(fixture, RECORD_CPU_OUT, 101, 300, 300, 0);
    slice(fixture, RECORD_GHC_IN, 100, 300, 300, 1);
    fixture_event(fixture, 1, 400, "END:w");

    row = fixture_row(fixture, "w");
    assert_int_equal(row->figures.stats[METRIC_PROCESS_CPU].total, 500);
    assert_int_equal(row->figures.stats[METRIC_GC_CPU].total, 160);
    assert_int_equal(row->figures.stats[METRIC_RTS_CPU].total, 30);
    assert_int_equal(row->others->count, 1);
    assert_int_equal(row->others->threads[0].key.id, 2);
    assert_int_equal(row->others->threads[0].cpu_ns, 110);
}

static void the_ticker_and_a_library_take_no_part_in_a_collection(void **state)
{
    struct fixture *fixture = *state;
    struct process_usage used;
    uint64_t ticker, worker;

    memcpy(&ticker, "ghc_ticker", sizeof(ticker));
    memcpy(&worker, "ghc_worker", sizeof(worker));
    fixture->model->activity = activity_new();
    activity_set_runtime_threads(fixture->model->activity, true);
    slice(fixture, RECORD_GC_IN, 100, 0, 0, 0);
    slice(fixture, RECORD_CPU_IN, 101, 10, 0, 0);
    slice(fixture, RECORD_CPU_OUT, 101, 17, 7, ticker);
    slice(fixture, RECORD_CPU_IN, 102, 20, 0, 0);
    slice(fixture, RECORD_CPU_OUT, 102, 50, 30, worker);
    slice(fixture, RECORD_CPU_IN, LIBRARY_TID, 50, 0, 0);
    slice(fixture, RECORD_CPU_OUT, LIBRARY_TID, 90, 40, worker);
    slice(fixture, RECORD_GC_OUT, 100, 100, 100, 0);

    activity_read(fixture->model->activity, 100, &used);
    assert_int_equal(used.cpu_ns, 177);
    assert_int_equal(used.gc_cpu_ns, 130);
    assert_int_equal(used.rts_cpu_ns, 7);
}

static void a_guess_that_was_too_high_is_not_counted_again(void **state)
{
    struct activity *activity = activity_new();
    uint64_t usage[USAGE_MAX] = {[USAGE_TIME] = 100, [USAGE_CPU] = 5060};
    struct process_usage used;

    (void)state;
    activity_seed(activity, 7, true, 5000, 0);
    activity_read(activity, 100, &used);
    assert_int_equal(used.cpu_ns, 100);
    activity_record(activity, RECORD_CPU_IN, 7, usage);
    activity_read(activity, 300, &used);
    assert_int_equal(used.cpu_ns, 260);
    activity_free(activity);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(process_time_splits_into_threads_gc_and_runtime),
        FIXTURE_TEST(the_ticker_and_a_library_take_no_part_in_a_collection),
        cmocka_unit_test(a_guess_that_was_too_high_is_not_counted_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
