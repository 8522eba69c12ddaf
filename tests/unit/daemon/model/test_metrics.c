#include "daemon/model/fixture.h"

static void the_parts_add_up_whatever_the_meters_say(void **state)
{
    struct metric_plan plan = {.wanted = metrics_possible(ALL_NEEDS)};
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        struct reading start = {0}, end = {0};
        struct sample sample = {0};
        const uint64_t *values = sample.values;
        uint64_t reasons_ns = 0;

        for (unsigned meter = 0; meter < METER_COUNTERS; meter++) {
            start.meters[meter] = unit_random(&seed);
            end.meters[meter] = start.meters[meter] + unit_random(&seed) % 1000 - 100;
        }
        metrics_subtract(&plan, &start, &end, &sample);
        for (unsigned metric = METRIC_BLOCKED_MVAR; metric <= METRIC_BLOCKED_OTHER; metric++)
            reasons_ns += values[metric];
        assert_true(values[METRIC_WALL] < 900 && reasons_ns <= values[METRIC_BLOCKED]);
        assert_int_equal(values[METRIC_WALL], values[METRIC_CPU] + values[METRIC_RUNQUEUE] +
                                                  values[METRIC_BLOCKED] + values[METRIC_GC]);
    }
}

static void counters_are_exact_scaled_or_absent(void **state)
{
    struct metric_plan plan = {.wanted = metrics_possible(0), .counter_count = 3};
    struct reading start = {0}, end = {.meters = {[METER_TIME] = 2000,
                                                  [METER_CPU] = 1000,
                                                  [METER_COUNTERS] = 77,
                                                  0,
                                                  100,
                                                  750,
                                                  0,
                                                  1000}};
    struct sample sample = {0};

    (void)state;
    metrics_subtract(&plan, &start, &end, &sample);
    assert_int_equal(sample.values[METRIC_COUNTERS], 77);
    assert_int_equal(sample.values[METRIC_COUNTERS + 1], 400);
    assert_int_equal(sample.present >> METRIC_COUNTERS, 3);
}

static void the_correction_counts_nested_markers(void **state)
{
    struct fixture *fixture = *state;
    struct metric_plan *plan = &fixture->model->plans[THREAD_HASKELL];

    plan->marker_cost_ns = 100;
    plan->wanted |= METRIC_BIT(METRIC_CORRECTED_WALL);
    fixture_event(fixture, 1, 0, "START:outer");
    fixture_event(fixture, 1, 100, "START:inner");
    fixture_event(fixture, 1, 190, "END:inner");
    fixture_event(fixture, 1, 1300, "END:outer");
    assert_int_equal(fixture_row(fixture, "inner")->stats[METRIC_CORRECTED_WALL].total, 0);
    assert_int_equal(fixture_row(fixture, "outer")->stats[METRIC_CORRECTED_WALL].total, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_add_up_whatever_the_meters_say),
        cmocka_unit_test(counters_are_exact_scaled_or_absent),
        FIXTURE_TEST(the_correction_counts_nested_markers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
