#include "client/sample.h"

#include "report/view.h"

/* Replaces the report's fields with those of the view. */
static void apply(const struct view *view, json_t *json)
{
    struct report *report = sample_decode(sample_region(), sample_keep(json_deep_copy(json)));

    view_windows(view, report);
    json_object_clear(json);
    json_object_update_new(json, report_encode(report));
}

static int check(const struct view *view, json_t *json)
{
    return view_check(view, sample_decode(sample_region(), json));
}

static json_t *stats_of(const json_t *row, const char *metric)
{
    return json_object_get(json_object_get(row, "metrics"), metric);
}

static size_t row_count(const json_t *report)
{
    return json_array_size(json_object_get(report, "windows"));
}

static json_int_t total_of(const json_t *report, size_t row, const char *metric)
{
    return field_integer(stats_of(sample_window(report, row), metric), "total");
}

static int setup(void **state)
{
    json_t *report = sample_report(7);

    sample_metric(report, sample_row(report, "a", 1, "bc", 10), "cycles:u", 900);
    sample_metric(report, sample_row(report, "a", 2, "bc", 30), "cycles:u", 100);
    sample_row(report, "ab", 3, "c", 25);
    sample_row(report, "a", 4, NULL, 5);
    *state = report;
    return 0;
}

static int teardown(void **state)
{
    json_decref(*state);
    return 0;
}

static void by_label_keeps_tags_and_labels_apart(void **state)
{
    apply(&(struct view){.by = ROWS_BY_LABEL}, *state);
    assert_int_equal(row_count(*state), 3);
    assert_int_equal(total_of(*state, 0, "cpu_ns"), 40);
    assert_json(json_object_get(sample_window(*state, 0), "thread"), "{'label': 'bc'}");
    assert_json(json_object_get(sample_window(*state, 2), "thread"), "{'label': null}");
}

static void by_tag_counts_each_metric_where_it_was_measured(void **state)
{
    json_t *row;

    json_object_set_new(stats_of(sample_window(*state, 0), "cycles:u"), "counted_share",
                        json_real(0.2));
    apply(&(struct view){.by = ROWS_BY_TAG}, *state);
    row = sample_window(*state, 0);
    assert_true(json_is_null(json_object_get(row, "thread")));
    assert_int_equal(field_integer(row, "count"), 3);
    assert_int_equal(field_integer(stats_of(row, "cycles:u"), "count"), 2);
    assert_near(field_number(stats_of(row, "cycles:u"), "counted_share"), 32.0 / 40, 1e-9);
}

static void sorting_comes_before_the_limit_and_the_choice_of_metrics(void **state)
{
    struct view view = {.limit = 1, .metrics = "Wall, alloc"};

    assert_int_equal(view_parse_sort(&view, "CPU_cycles:u:p99.9"), 0);
    assert_int_equal(check(&view, *state), 0);
    apply(&view, *state);
    assert_int_equal(row_count(*state), 1);
    assert_int_equal(total_of(*state, 0, "wall_ns"), 20);
    assert_int_equal(field_integer(*state, "omitted_rows"), 3);
    assert_json(json_object_get(*state, "units"), "{'wall_ns': 'ns'}");
    assert_null(stats_of(sample_window(*state, 0), "cpu_ns"));
    assert_true(field_present(json_object_get(*state, "unavailable"), "alloc_bytes"));
}

static void unknown_metrics_are_refused(void **state)
{
    struct view view = {0};

    assert_true(check(&(struct view){.metrics = "wall,cycles"}, *state) < 0);
    assert_true(view_parse_sort(&view, "wall:p42") < 0);
    assert_true(view_parse_sort(&view, ":mean") < 0);
    assert_int_equal(view_parse_sort(&view, "walls"), 0);
    assert_true(check(&view, *state) < 0);
}

static void only_tags_with_over_twenty_threads_fold(void **state)
{
    for (int id = 0; id < 21; id++)
        sample_row(*state, "many", id, "pool", 100);
    for (int id = 0; id < 20; id++)
        sample_row(*state, "few", id, "pool", 100);
    apply(&(struct view){.fold = true, .tag = "[mf]*"}, *state);
    assert_int_equal(row_count(*state), 21);
    assert_int_equal(total_of(*state, 0, "cpu_ns"), 2100);
    assert_int_equal(json_array_size(json_object_get(*state, "notes")), 1);
}

static void all_rows_are_corrected_or_none(void **state)
{
    json_object_set_new(sample_window(*state, 2), "corrected",
                        json_pack("{s:o}", "cpu_ns", sample_stats((json_int_t[]){21}, 1)));
    apply(&(struct view){.corrected = true}, *state);
    assert_true(json_is_false(json_object_get(*state, "corrected")));
    assert_int_equal(total_of(*state, 1, "cpu_ns"), 25);

    apply(&(struct view){.corrected = true, .tag = "ab"}, *state);
    assert_true(field_true(*state, "corrected"));
    assert_int_equal(total_of(*state, 0, "cpu_ns"), 21);
}

static void ratios_need_both_inputs_in_one_mode(void **state)
{
    json_t *row = sample_window(*state, 1);

    sample_metric(*state, row, "instructions:u", 250);
    sample_metric(*state, row, "instructions", 300);
    sample_metric(*state, row, "cache-misses", 1);
    sample_metric(*state, row, "cache-references", 4);
    sample_metric(*state, row, "branch-misses", 0);
    sample_metric(*state, row, "branch-instructions", 0);
    apply(&(struct view){0}, *state);
    assert_json(json_object_get(sample_window(*state, 0), "ratios"),
                "{'ipc:u': 2.5, 'cache_miss_rate': 0.25}");

    /* The tag's cycles now cover a window that its instructions do not. */
    apply(&(struct view){.by = ROWS_BY_TAG}, *state);
    assert_json(json_object_get(sample_window(*state, 0), "ratios"), "{'cache_miss_rate': 0.25}");
}

static void other_threads_are_summed(void **state)
{
    json_object_update_new(
        sample_window(*state, 0),
        sample_json("{'others': [{'thread': {'id': 9}, 'cpu_ns': 1},"
                    " {'thread': null, 'cpu_ns': 2}], 'others_complete': true}"));
    json_object_update_new(
        sample_window(*state, 1),
        sample_json("{'others': [{'thread': {'id': 9}, 'cpu_ns': 4}], 'others_complete': false}"));
    apply(&(struct view){.by = ROWS_BY_TAG}, *state);
    assert_json(json_object_get(sample_window(*state, 0), "others"),
                "[{'thread': {'id': 9}, 'cpu_ns': 5}, {'thread': null, 'cpu_ns': 2}]");
    assert_false(field_true(sample_window(*state, 0), "others_complete"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(by_label_keeps_tags_and_labels_apart),
        TEST(by_tag_counts_each_metric_where_it_was_measured),
        TEST(sorting_comes_before_the_limit_and_the_choice_of_metrics),
        TEST(unknown_metrics_are_refused),
        TEST(only_tags_with_over_twenty_threads_fold),
        TEST(all_rows_are_corrected_or_none),
        TEST(ratios_need_both_inputs_in_one_mode),
        TEST(other_threads_are_summed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
