#include "client/sample.h"

#include "report/health.h"

/* Each argument is what a process adds to a sample report. Their pids are 1, 2 and 3. */
static json_t *merge(const char *first, const char *second, const char *third)
{
    const char *texts[] = {first, second, third};
    struct region *region = sample_region();
    struct reports reports = {0};
    struct health merged;

    for (int i = 0; i < 3; i++) {
        json_t *report = sample_report(i + 1);

        json_object_set_new(report, "ended", json_false());
        json_object_update_new(report, sample_json(texts[i]));
        list_add(region, &reports, sample_decode(region, report));
        json_decref(report);
    }
    merged = health_merge(region, &reports);
    return report_encode_health(&merged);
}

static void pauses_and_windows_add_up_and_the_largest_process_gives_the_rest(void **state)
{
    json_t *health = merge(
        "{'health': {'threads': 9, 'heap_bytes': 50, 'live_bytes': 40, 'live_age_ns': 1,"
        " 'gc_minor_ns': {'count': 1, 'total': 5, 'min': 5, 'max': 5, 'histogram': [[5, 1]]},"
        " 'gc_major_ns': {'count': 0, 'total': 0},"
        " 'open': [{'tag': 'a', 'count': 1, 'oldest_ns': 8}]}}",
        "{'health': {'threads': 4, 'heap_bytes': 70, 'live_bytes': 30, 'live_age_ns': 2,"
        " 'gc_minor_ns': {'count': 2, 'total': 14, 'min': 7, 'max': 7, 'histogram': [[7, 2]]},"
        " 'gc_major_ns': {'count': 0, 'total': 0},"
        " 'open': [{'tag': 'a', 'count': 2, 'oldest_ns': 3}]}}",
        "{'ended': true, 'health': {'open': [], 'unavailable': {'threads': 'it has ended'}}}");
    const json_t *minor = json_object_get(health, "gc_minor_ns");

    (void)state;
    assert_int_equal(field_integer(health, "threads"), 9);
    assert_int_equal(field_integer(health, "heap_bytes"), 70);
    assert_int_equal(field_integer(health, "live_bytes"), 40);
    assert_int_equal(field_integer(health, "live_age_ns"), 1);
    assert_int_equal(field_integer(minor, "total"), 19);
    assert_int_equal(field_integer(minor, "p50"), 7);
    assert_json(json_object_get(health, "gc_major_ns"), "{'count': 0, 'total': 0}");
    assert_json(json_object_get(health, "open"), "[{'tag': 'a', 'count': 3, 'oldest_ns': 8}]");
    assert_json(json_object_get(health, "unavailable"), "{}");
    json_decref(health);
}

static void what_one_running_process_lacks_has_no_figure(void **state)
{
    json_t *health =
        merge("{'health': {'threads': 9, 'live_bytes': 40, 'open': [{'tag': 'a', 'count': 1}]}}",
              "{'health': {'threads': 4, 'unavailable': {'live_bytes': 'none', 'open': 'paused'}}}",
              "{'health': {'threads': 1}}");

    (void)state;
    assert_json(health, "{'threads': 9, 'open': [], 'unavailable':"
                        " {'live_bytes': 'in pid 2: none', 'open': 'in pid 2: paused'}}");
    json_decref(health);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_and_windows_add_up_and_the_largest_process_gives_the_rest),
        cmocka_unit_test(what_one_running_process_lacks_has_no_figure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
