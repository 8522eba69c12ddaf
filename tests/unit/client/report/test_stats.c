#include "client/sample.h"

#include "report/stats.h"

static void merging_parts_equals_measuring_the_whole(void **state)
{
    static const char *const exact[] = {"count", "total", "min",  "max",      "p50",
                                        "p90",   "p99",   "p999", "histogram"};
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 200; round++) {
        json_t *parts = json_array(), *merged, *whole;
        json_int_t values[2000];
        size_t count = 0;

        for (uint64_t part = unit_random(&seed) % 5 + 1; part > 0; part--) {
            size_t size = unit_random(&seed) % 400 + 1;
            json_int_t base = (json_int_t)(unit_random(&seed) % 3) * 150;

            for (size_t i = 0; i < size; i++)
                values[count + i] = base + (json_int_t)(unit_random(&seed) % 300);
            json_array_append_new(parts, sample_stats(values + count, size));
            count += size;
        }
        merged = stats_merge(parts);
        whole = sample_stats(values, count);
        for (size_t i = 0; i < sizeof(exact) / sizeof(*exact); i++)
            assert_true(
                json_equal(json_object_get(merged, exact[i]), json_object_get(whole, exact[i])));
        assert_near(field_number(merged, "mean"), field_number(whole, "mean"), 1e-9);
        assert_near(field_number(merged, "stddev"), field_number(whole, "stddev"), 1e-9);
        json_decref(whole);
        json_decref(merged);
        json_decref(parts);
    }
}

static void check_merge(const char *parts_text, const char *expected)
{
    json_t *parts = sample_json(parts_text), *merged = stats_merge(parts);

    assert_json(merged, expected);
    json_decref(merged);
    json_decref(parts);
}

static void percentiles_stay_between_the_extremes(void **state)
{
    (void)state;
    check_merge("[{'count': 1, 'total': 1001, 'min': 1001, 'max': 1001, 'mean': 1001, 'stddev': 0,"
                "  'histogram': [[1004, 1]]}, {'count': 0, 'total': 0, 'min': 0, 'max': 0}]",
                "{'count': 1, 'total': 1001, 'min': 1001, 'max': 1001, 'mean': 1001.0,"
                " 'stddev': 0.0, 'p50': 1001, 'p90': 1001, 'p99': 1001, 'p999': 1001,"
                " 'histogram': [[1004, 1]]}");
}

static void a_missing_histogram_gives_no_percentiles(void **state)
{
    (void)state;
    check_merge("[{'count': 1, 'total': 2, 'min': 2, 'max': 2, 'mean': 2, 'histogram': [[2, 1]]},"
                " {'count': 1, 'total': 4, 'min': 4, 'max': 4, 'mean': 4}]",
                "{'count': 2, 'total': 6, 'min': 2, 'max': 4, 'mean': 3.0, 'stddev': 1.0}");
}

static void estimates_stay_estimates_and_totals_do_not_wrap(void **state)
{
    (void)state;
    check_merge("[{'count': 1, 'total': 4611686018427387904, 'estimated': true},"
                " {'count': 1, 'total': 4611686018427387904, 'estimated': true}]",
                "{'count': 2, 'total': 9223372036854775808.0, 'mean': 4611686018427387904.0,"
                " 'estimated': true}");
}

static void outliers_are_left_out_of_the_second_mean(void **state)
{
    json_int_t spiky[] = {98, 99, 100, 100, 100, 100, 101, 102, 5000}, even[] = {80, 100, 120};
    json_t *stats = sample_stats(spiky, 9);

    (void)state;
    stats_add_spread(stats);
    assert_true(field_true(stats, "uneven"));
    assert_int_equal(field_integer(stats, "outliers"), 1);
    assert_near(field_number(stats, "mean_without_outliers"), 100, 1e-9);
    json_decref(stats);

    stats = sample_stats(even, 3);
    stats_add_spread(stats);
    assert_true(json_is_false(json_object_get(stats, "uneven")));
    json_decref(stats);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_parts_equals_measuring_the_whole),
        cmocka_unit_test(percentiles_stay_between_the_extremes),
        cmocka_unit_test(a_missing_histogram_gives_no_percentiles),
        cmocka_unit_test(estimates_stay_estimates_and_totals_do_not_wrap),
        cmocka_unit_test(outliers_are_left_out_of_the_second_mean),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
