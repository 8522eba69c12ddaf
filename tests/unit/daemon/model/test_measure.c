#include "daemon/model/fixture.h"

static void the_parts_add_up_whatever_the_meters_say(void **state)
{
    struct metric_plan plan = {.wanted = metric_set_possible(ALL_NEEDS)};
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        struct reading start = {0}, end = {0};
        struct measurement measured = {0};
        const uint64_t *values = measured.values;
        uint64_t reasons_ns = 0;

        for (unsigned meter = 0; meter < METER_COUNTERS; meter++) {
            start.meters[meter] = unit_random(&seed);
            end.meters[meter] = start.meters[meter] + unit_random(&seed) % 1000 - 100;
        }
        measure_window(&plan, &start, &end, &measured);
        for (unsigned metric = METRIC_BLOCKED_MVAR; metric <= METRIC_BLOCKED_OTHER; metric++)
            reasons_ns += values[metric];
        assert_true(values[METRIC_WALL] < 900 && reasons_ns <= values[METRIC_BLOCKED]);
        assert_int_equal(values[METRIC_WALL], values[METRIC_CPU] + values[METRIC_RUNQUEUE] +
                                                  values[METRIC_BLOCKED] + values[METRIC_GC]);
    }
}

static void what_is_cut_to_fit_the_wall_time_is_counted(void **state)
{
    static const struct {
        uint64_t cpu_ns, blocked_ns, gc_ns;
    } windows[] = {{400, 500, 100}, {1200, 0, 0}, {700, 320, 10}};
    struct fixture *fixture = *state;
    uint64_t *meters = fixture->meters;
    const struct figures *figures;

    for (size_t i = 0; i < sizeof(windows) / sizeof(*windows); i++) {
        fixture_record(fixture, RECORD_GHC_EVENT, 1, meters, METER_MAX, "START:w");
        meters[METER_TIME] += 1000;
        meters[METER_CPU] += windows[i].cpu_ns;
        meters[METER_BLOCKED] += windows[i].blocked_ns;
        meters[METER_GC] += windows[i].gc_ns;
        fixture_record(fixture, RECORD_GHC_EVENT, 1, meters, METER_MAX, "END:w");
    }
    figures = &fixture_row(fixture, "w")->figures;
    assert_int_equal(figures->stats[METRIC_CPU].max, 1000);
    assert_int_equal(figures->sums[TAG_CLAMPED], 2);
    assert_int_equal(figures->sums[TAG_CLAMPED_NS], 230);
}

static void counters_are_exact_scaled_or_absent(void **state)
{
    struct metric_plan plan = {.wanted = metric_set_possible(0), .counter_count = 3};
    struct reading start = {0}, end = {.meters = {[METER_TIME] = 2000,
                                                  [METER_CPU] = 1000,
                                                  [METER_COUNTERS] = 77,
                                                  0,
                                                  100,
                                                  750,
                                                  0,
                                                  1000}};
    struct measurement measured = {0};

    (void)state;
    measure_window(&plan, &start, &end, &measured);
    assert_int_equal(measured.values[METRIC_COUNTERS], 77);
    assert_int_equal(measured.values[METRIC_COUNTERS + 1], 400);
    for (unsigned i = 0; i < 3; i++)
        assert_int_equal(metric_set_has(&measured.present, METRIC_COUNTERS + i), i < 2);
}

static void the_probes_take_at_most_the_cpu_time_and_the_waits(void **state)
{
    static const struct {
        uint64_t probe_cpu_ns, probe_wait_ns, wall_ns, cpu_ns;
    } cases[] = {{100, 0, 900, 300}, {100, 250, 650, 300}, {450, 0, 600, 0}, {0, 700, 400, 400}};
    struct metric_plan plan = {.wanted = metric_set_possible(ALL_NEEDS | NEEDS_PRICE)};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct reading start = {0}, end = {.meters = {[METER_TIME] = 1000,
                                                      [METER_CPU] = 400,
                                                      [METER_PROBE_CPU] = cases[i].probe_cpu_ns,
                                                      [METER_PROBE_WAIT] = cases[i].probe_wait_ns}};
        struct measurement measured = {0};

        measure_window(&plan, &start, &end, &measured);
        assert_int_equal(measured.values[METRIC_CORRECTED_WALL], cases[i].wall_ns);
        assert_int_equal(measured.values[METRIC_CORRECTED_CPU], cases[i].cpu_ns);
        assert_int_equal(measured.values[METRIC_PROBE], 1000 - cases[i].wall_ns);
    }
}

static void the_overhead_is_a_share_of_the_whole(void **state)
{
    (void)state;
    assert_true(measure_overhead(300, 400, 100) == 0.75);
    assert_true(measure_overhead(25, 30, 100) == 0.25);
    assert_true(measure_overhead(102, 100, 100) == 1);
    assert_true(measure_overhead(0, 0, 0) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_add_up_whatever_the_meters_say),
        FIXTURE_TEST(what_is_cut_to_fit_the_wall_time_is_counted),
        cmocka_unit_test(counters_are_exact_scaled_or_absent),
        cmocka_unit_test(the_overhead_is_a_share_of_the_whole),
        cmocka_unit_test(the_probes_take_at_most_the_cpu_time_and_the_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
