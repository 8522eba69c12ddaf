#include "client/sample.h"

#include "lib/packed.h"
#include "report/view.h"

#define ROW                                                                                        \
    "{'tag': 'a', 'later': [1], 'thread': {'kind': 'os', 'id': 1, 'later': 2}, 'count': 1,"        \
    " 'metrics': {'later_ns': {'count': 1, 'total': 9007199254740993, 'later': null}}}"

static struct report *decode(const char *text)
{
    return sample_decode(sample_region(), sample_keep(sample_json(text)));
}

static void what_is_missing_is_not_zero(void **state)
{
    const struct report *report = decode("{'overhead': null, 'markers': 0, 'windows': [" ROW "]}");
    const struct row *row = report->windows.items[0];

    (void)state;
    assert_true(number_get(report->markers) == 0);
    assert_true(isnan(number_get(report->overhead)) && isnan(number_get(report->coverage)));
    assert_true(isnan(row_get(row, "later_ns", STAT_P50)));
    assert_true(isnan(row_get(row, "cpu_ns", STAT_TOTAL)));
    assert_false(row->probes.present || row->others.present || report->threads.present);
}

static void unknown_fields_and_every_digit_pass_through_a_view(void **state)
{
    const char *text = "{'later': {'a': 1}, 'unit': null, 'ended': false, 'windows': [" ROW "]}";
    struct report *report = decode(text);

    (void)state;
    view_windows(&(struct view){0}, report);
    assert_json(sample_keep(report_encode(report)), text);
}

static void a_reply_of_another_shape_is_refused_by_its_field(void **state)
{
    json_t *json = sample_keep(sample_json("{'windows': [" ROW ", {'tag': 'b', 'count': 1}]}"));
    const char *problem;

    (void)state;
    assert_null(report_decode(sample_region(), json, &problem));
    assert_string_equal(problem, "perfd's reply is damaged: windows[1].metrics is missing");
}

/* The reply with one metric, whose statistics are that text. */
static struct report *decode_packed(const char *text, const char **problem)
{
    json_t *json = json_pack("{s:[{s:s,s:i,s:{s:s}}]}", "windows", "tag", "a", "count", 3,
                             "metrics", "wall_ns", text);

    return report_decode(sample_region(), sample_keep(json), problem);
}

static void packed_statistics_read_and_print_as_an_object(void **state)
{
    const struct histogram_bucket buckets[] = {{10, 1}, {1004, 2}};
    struct writer writer = {0};
    const char *problem;

    (void)state;
    packed_write_stats(&writer, &(struct packed_stats){3, 2011, 10, 1001, 0.5, {1, 2, 3, 4}});
    packed_write_buckets(&writer, buckets, 2);
    write_raw(&writer, "", 1);
    assert_json(sample_keep(report_encode(decode_packed(writer.text, &problem))),
                "{'windows': [{'tag': 'a', 'count': 3, 'metrics': {'wall_ns': {'count': 3,"
                " 'total': 2011, 'min': 10, 'max': 1001, 'mean': 670.333333333, 'stddev': 0.5,"
                " 'p50': 1, 'p90': 2, 'p99': 3, 'p999': 4, 'histogram': [[10, 1], [1004, 2]]}}}]}");
    writer.text[writer.bytes - 2] = '\0';
    assert_null(decode_packed(writer.text, &problem));
    assert_string_equal(problem,
                        "perfd's reply is damaged: windows[0].metrics.wall_ns is not an object");
    free(writer.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_statistics_read_and_print_as_an_object),
        cmocka_unit_test(what_is_missing_is_not_zero),
        cmocka_unit_test(unknown_fields_and_every_digit_pass_through_a_view),
        cmocka_unit_test(a_reply_of_another_shape_is_refused_by_its_field),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
