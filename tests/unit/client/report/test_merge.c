#include "client/sample.h"

#include "report/merge.h"
#include "report/report.h"
#include "report/slow.h"

/* Without a head, as matches. */
static json_t *merge(json_t *head, const json_t *array)
{
    struct region *region = sample_region();
    struct reports reports = {0};

    for (size_t i = 0; i < json_array_size(array); i++)
        list_add(region, &reports, sample_decode(region, json_array_get(array, i)));
    return report_encode(head ? merge_reports(sample_decode(region, head), &reports)
                              : merge_matches(&reports));
}

static void processes_merge_under_the_command(void **state)
{
    json_t *head = sample_json("{'pid': 1, 'comm': 'sh', 'runtime': 'native', 'probes': 1}");
    json_t *native = sample_report(2), *haskell = sample_report(3), *reports, *merged;

    (void)state;
    sample_row(native, "a", 2, NULL, 10);
    sample_row(haskell, "a", 2, NULL, 10);
    json_object_update_new(
        native, sample_json("{'points': [{'tag': 'p', 'count': 1}], 'marker_cost_ns': 100,"
                            " 'process': {'cpu_ns': 5, 'cpu_in_windows_ns': 1}, 'later': 7,"
                            " 'anomalies': {'lost': 1}, 'unavailable': {'cycles': 'no PMU'}}"));
    json_object_update_new(
        haskell, sample_json("{'comm': 'hs', 'runtime': 'ghc', 'ended': false, 'coverage': 0.5,"
                             " 'span': {'start_unix_ns': 1200, 'duration_ns': 1500}, 'markers': 6,"
                             " 'points': [{'tag': 'p', 'count': 2}], 'marker_cost_ns': 200,"
                             " 'process': {'cpu_ns': 6, 'alloc_bytes': 8}, 'gc': {'count': 3},"
                             " 'anomalies': {'lost': 2, 'unclosed': 1}, 'notes': ['Hm.'],"
                             " 'unavailable': {'cycles': 'no PMU', 'gc_ns': 'not found'}}"));
    reports = json_pack("[oo]", native, haskell);
    merged = merge(head, reports);

    assert_int_equal(field_integer(merged, "pid"), 1);
    assert_int_equal(field_integer(sample_window(merged, 1), "pid"), 3);
    assert_int_equal(json_array_size(json_object_get(merged, "processes")), 2);
    assert_int_equal(field_integer(merged, "markers"), 8);
    assert_int_equal(field_integer(merged, "marker_cost_ns"), 175);
    assert_int_equal(field_integer(merged, "later"), 7);
    assert_false(field_present(merged, "probes") || field_true(merged, "ended"));
    assert_near(field_number(merged, "coverage"), 0.625, 1e-9);
    assert_json(json_object_get(merged, "span"), "{'start_unix_ns': 1000, 'duration_ns': 1700}");
    assert_json(json_object_get(merged, "points"), "[{'tag': 'p', 'count': 3}]");
    assert_json(json_object_get(merged, "process"), "{'cpu_ns': 11, 'alloc_bytes': 8}");
    assert_json(json_object_get(merged, "gc"), "{'count': 3}");
    assert_json(json_object_get(merged, "anomalies"),
                "{'lost': 3, 'unmatched_end': 0, 'unclosed': 1}");
    assert_json(json_object_get(merged, "unavailable"),
                "{'cycles': 'no PMU', 'gc_ns': 'in hs: not found'}");
    assert_json(json_object_get(merged, "notes"), "['hs: Hm.']");
    json_decref(merged);
    json_decref(reports);
    json_decref(head);
}

static void what_the_guard_did_survives_a_merge(void **state)
{
    json_t *calm = sample_report(2), *paused = sample_report(3), *reports, *merged;

    (void)state;
    json_object_update_new(calm,
                           sample_json("{'biased': false, 'overhead': 0.01, 'ended': false}"));
    json_object_update_new(paused,
                           sample_json("{'biased': true, 'overhead': 0.05, 'anomalies': {'cut': 2},"
                                       " 'span': {'start_unix_ns': 1000, 'duration_ns': 1500},"
                                       " 'tags': [{'tag': 'a', 'cut': 2}]}"));
    reports = json_pack("[oo]", calm, paused);
    merged = merge(NULL, reports);

    assert_int_equal(field_integer(merged, "pid"), 2);
    assert_true(field_true(merged, "biased"));
    assert_near(field_number(merged, "overhead"), 0.04, 1e-9);
    assert_int_equal(field_integer(json_object_get(merged, "anomalies"), "cut"), 2);
    assert_json(json_object_get(merged, "tags"), "[{'tag': 'a', 'cut': 2}]");
    json_decref(merged);
    json_decref(reports);
}

static void no_process_gives_an_empty_report(void **state)
{
    json_t *head = sample_json("{'pid': 1}"), *reports = json_array();
    json_t *merged = merge(head, reports);

    (void)state;
    assert_true(report_is_silent(sample_decode(sample_region(), merged)));
    assert_json(json_object_get(merged, "threads"), "[]");
    assert_true(json_is_null(json_object_get(merged, "gc")));
    json_decref(merged);
    json_decref(reports);
    json_decref(head);
}

static void slow_keeps_the_cost_of_a_marker(void **state)
{
    struct report *one = sample_decode(sample_region(), sample_keep(sample_report(2))), *merged;

    (void)state;
    one->marker_cost_ns = number_whole(100);
    merged = merge_matches(&(struct reports){.items = &one, .count = 1});
    slow_view(&(struct view){0}, merged);
    assert_int_equal(field_integer(sample_keep(report_encode(merged)), "marker_cost_ns"), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_merge_under_the_command),
        cmocka_unit_test(what_the_guard_did_survives_a_merge),
        cmocka_unit_test(no_process_gives_an_empty_report),
        cmocka_unit_test(slow_keeps_the_cost_of_a_marker),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
