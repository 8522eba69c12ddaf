#include "client/sample.h"

#include "saved/file.h"

static const char text[] =
    "{\"schema\":1,\"ended\":true,\"unit\":null,\"coverage\":1.5e-1,\"windows\":[{\"tag\":"
    "\"é\\u00e9\\\"\","
    "\"count\":2.0,\"metrics\":{\"wall_ns\":{\"total\":30,\"mean\":15,\"min\":10,\"max\":20,"
    "\"stddev\":5,\"histogram\":[[10,1],[20,1]]}}}]}";

static void what_a_report_may_leave_out_is_filled_in(void **state)
{
    const char *problem;
    struct report *report = saved_parse(sample_region(), text, strlen(text), &problem).report;
    json_t *json = sample_keep(report_encode(report));

    (void)state;
    assert_null(problem);
    assert_json(json_object_get(json, "units"), "{'wall_ns': 'ns'}");
    assert_int_equal(field_integer(sample_window(json, 0), "count"), 2);
    assert_true(row_get(report->windows.items[0], "wall_ns", STAT_COUNT) == 2);
}

static void a_cut_at_any_byte_is_called_a_truncation(void **state)
{
    (void)state;
    for (size_t size = 1; size < strlen(text); size++)
        for (size_t padding = 0; padding <= (size < 4 ? 0 : 8); padding += 8) {
            char *cut = calloc(size + padding + 1, 1);
            const char *problem;

            memcpy(cut, text, size);
            assert_null(saved_parse(sample_region(), cut, size + padding, &problem).report);
            if (!strstr(problem, "truncated"))
                fail_msg("%s: %s", cut, problem);
            free(cut);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_report_may_leave_out_is_filled_in),
        cmocka_unit_test(a_cut_at_any_byte_is_called_a_truncation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
