#include "client/sample.h"

#include "report/stats.h"

/* Consumes the array. */
static json_t *merge(json_t *parts)
{
    struct writer writer = {0};
    json_t *json;

    write_open(&writer, NULL, '{');
    codec_write_members(&writer, &stats_shape,
                        stats_merge(sample_region(), sample_decode_parts(parts)));
    write_close(&writer, '}');
    json = json_loadb(writer.text, writer.bytes, 0, NULL);
    free(writer.text);
    return json;
}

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
        merged = merge(parts);
        whole = sample_stats(values, count);
        for (size_t i = 0; i < sizeof(exact) / sizeof(*exact); i++)
            assert_true(
                json_equal(json_object_get(merged, exact[i]), json_object_get(whole, exact[i])));
        assert_near(field_number(merged, "mean"), field_number(whole, "mean"), 1e-9);
        assert_near(field_number(merged, "stddev"), field_number(whole, "stddev"), 1e-9);
        json_decref(whole);
        json_decref(merged);
    }
}

static void check_merge(const char *parts_text, const char *expected)
{
    json_t *merged = merge(sample_json(parts_text));

    assert_json(merged, expected);
    json_decref(merged);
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

static void what_a_part_lacks_the_whole_lacks(void **state)
{
    (void)state;
    check_merge("[{'count': 1, 'total': 2, 'min': 2, 'max': 2, 'mean': 2, 'histogram': [[2, 1]]},"
                " {'count': 1, 'total': 4, 'min': 4, 'max': 4, 'mean': 4}]",
                "{'count': 2, 'total': 6, 'min': 2, 'max': 4, 'mean': 3.0}");
}

static void estimates_stay_estimates_and_totals_do_not_wrap(void **state)
{
    (void)state;
    check_merge("[{'count': 1, 'total': 5000000000000000000, 'estimated': true},"
                " {'count': 1, 'total': 5000000000000000000, 'estimated': true}]",
                "{'count': 2, 'total': 1e19, 'mean': 5e18,"
                " 'estimated': true}");
}

static void outliers_are_left_out_of_the_second_mean(void **state)
{
    json_int_t spiky[] = {98, 99, 100, 100, 100, 100, 101, 102, 5000}, even[] = {80, 100, 120};
    struct stats *stats = sample_decode_stats(sample_stats(spiky, 9));

    (void)state;
    stats_add_spread(stats);
    assert_true(stats->uneven.value);
    assert_true(stats_get(stats, STAT_OUTLIERS) == 1);
    assert_near(stats_get(stats, STAT_MEAN_WITHOUT_OUTLIERS), 100, 1e-9);

    stats = sample_decode_stats(sample_stats(even, 3));
    stats_add_spread(stats);
    assert_true(flag_is_false(stats->uneven));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_parts_equals_measuring_the_whole),
        cmocka_unit_test(percentiles_stay_between_the_extremes),
        cmocka_unit_test(what_a_part_lacks_the_whole_lacks),
        cmocka_unit_test(estimates_stay_estimates_and_totals_do_not_wrap),
        cmocka_unit_test(outliers_are_left_out_of_the_second_mean),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
