#include "client/sample.h"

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

static void a_quoted_histogram_reads_and_prints_as_a_list(void **state)
{
    char text[] = "{\"windows\":[{\"tag\":\"a\",\"count\":3,\"metrics\":{\"wall_ns\":{\"total\":50,"
                  "\"histogram\":[[10,1],[20,2]],\"mean\":16.6666666666667}}}]}";
    json_t *plain = sample_keep(json_loads(text, 0, NULL));
    struct report *report;

    (void)state;
    codec_quote_histograms(text);
    assert_non_null(strstr(text, "\"[10,1],[20,2]\""));
    report = decode(text);
    assert_true(json_equal(sample_keep(report_encode(report)), plain));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quoted_histogram_reads_and_prints_as_a_list),
        cmocka_unit_test(what_is_missing_is_not_zero),
        cmocka_unit_test(unknown_fields_and_every_digit_pass_through_a_view),
        cmocka_unit_test(a_reply_of_another_shape_is_refused_by_its_field),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
