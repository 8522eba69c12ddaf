#include "daemon/model/fixture.h"

static void recursion_pairs_with_the_innermost(void **state)
{
    struct fixture *fixture = *state;
    const struct row *row;

    fixture_event(fixture, 1, 100, "START:f");
    fixture_event(fixture, 1, 200, "START:f");
    fixture_event(fixture, 1, 240, "END:f");
    fixture_event(fixture, 1, 1100, "END:f");
    row = fixture_row(fixture, "f");
    assert_int_equal(row->stats[METRIC_WALL].min, 40);
    assert_int_equal(row->stats[METRIC_WALL].max, 1000);
    assert_int_equal(row->self_wall_ns, 1000);
    assert_int_equal(fixture->tally->cpu_in_windows_ns, 500);
}

static void overlapping_windows_are_not_each_others_children(void **state)
{
    struct fixture *fixture = *state;

    fixture_event(fixture, 1, 0, "START:outer");
    fixture_event(fixture, 1, 100, "START:a");
    fixture_event(fixture, 1, 200, "START:b");
    fixture_event(fixture, 1, 300, "END:a");
    fixture_event(fixture, 1, 600, "END:b");
    fixture_event(fixture, 1, 1000, "END:outer");
    assert_int_equal(fixture_row(fixture, "a")->self_wall_ns, 200);
    assert_int_equal(fixture_row(fixture, "b")->self_wall_ns, 400);
    assert_int_equal(fixture_row(fixture, "outer")->self_wall_ns, 500);
    assert_int_equal(fixture->tally->cpu_in_windows_ns, 500);
}

static void a_skipped_end_spoils_no_other_window(void **state)
{
    struct fixture *fixture = *state;

    fixture_event(fixture, 1, 0, "START:outer");
    for (uint64_t i = 0; i < 3 * THREAD_WINDOWS_MAX; i++)
        fixture_event(fixture, 1, 10, "START:thrown");
    fixture_event(fixture, 1, 100, "START:thrown");
    fixture_event(fixture, 1, 130, "END:thrown");
    fixture_event(fixture, 1, 1000, "END:outer");
    fixture_end_thread(fixture, 1, 500);
    assert_int_equal(fixture_row(fixture, "thrown")->stats[METRIC_WALL].total, 30);
    assert_int_equal(fixture_row(fixture, "outer")->self_wall_ns, 970);
    assert_int_equal(fixture_sum(fixture).unclosed, 3 * THREAD_WINDOWS_MAX);
}

static void no_window_pairs_across_a_loss(void **state)
{
    struct fixture *fixture = *state;

    fixture_event(fixture, 1, 0, "START:a");
    fixture_event(fixture, 2, 0, "START 1 b");
    fixture->losses++;
    model_expect_losses(fixture->model, true);
    fixture_event(fixture, 1, 10, "END:a");
    model_expect_losses(fixture->model, false);
    fixture_event(fixture, 1, 10, "END 1 b");
    assert_int_equal(fixture_sum(fixture).windows, 0);
    assert_int_equal(fixture_sum(fixture).unclosed, 2);
    assert_int_equal(fixture_sum(fixture).unmatched_end, 2);
}

static void a_numbered_window_outlives_its_thread(void **state)
{
    struct fixture *fixture = *state;
    const struct row *row;

    fixture_record(fixture, RECORD_GHC_LABEL, 1, NULL, 0, "producer");
    fixture_event(fixture, 1, 100, "START 7 job");
    fixture_event(fixture, 1, 150, "START 8 job");
    fixture_end_thread(fixture, 1, 75);
    assert_int_equal(fixture_sum(fixture).unclosed, 2);
    fixture_event(fixture, 2, 400, "STOP 7 job");
    row = fixture_row(fixture, "job");
    assert_string_equal(row->key.thread->label, "producer");
    assert_int_equal(row->stats[METRIC_WALL].total, 300);
    assert_int_equal(row->stats[METRIC_CPU].count, 0);
    assert_int_equal(fixture_sum(fixture).unclosed, 1);
    assert_int_equal(fixture_sum(fixture).crossed, 1);
}

static void an_event_and_its_marker_are_one(void **state)
{
    static const char *const texts[] = {"GHC:started: x", "GHC:started: x", "GHC:finished: x",
                                        "GHC:finished: x"};
    struct fixture *fixture = *state;

    for (size_t i = 0; i < 4; i++) {
        fixture_record(fixture, RECORD_GHC_MARKER, 1, fixture->meters, METER_MAX, texts[i]);
        fixture_record(fixture, RECORD_GHC_EVENT, 1, fixture->meters, METER_MAX, texts[i]);
    }
    model_end_program(fixture->model);
    assert_int_equal(fixture_sum(fixture).windows, 2);
    assert_int_equal(fixture_sum(fixture).unclosed + fixture_sum(fixture).unmatched_end, 0);
}

static void every_marker_is_accounted_for(void **state)
{
    static const char *const formats[] = {"START:t%u", "END:t%u", "START %u n", "STOP %u n", "p%u"};
    struct fixture *fixture = *state;
    uint64_t seed = 5, sent = 200000, first_thread = 1;
    struct fixture_sums sums;

    for (uint64_t i = 0; i < sent; i++) {
        const char *format = formats[unit_random(&seed) % 5];
        const char *place = strchr(format, '%');
        char text[32];

        snprintf(text, sizeof(text), "%.*s%u%s", (int)(place - format), format,
                 (unsigned)(unit_random(&seed) % 4), place + 2);
        fixture_event(fixture, first_thread + unit_random(&seed) % 3, i * 10, text);
        if (unit_random(&seed) % 100 == 0)
            fixture_end_thread(fixture, first_thread++, 1);
        fixture->losses += unit_random(&seed) % 500 == 0;
    }
    model_end_program(fixture->model);
    sums = fixture_sum(fixture);
    assert_true(sums.windows && sums.crossed && sums.unclosed && sums.unmatched_end);
    assert_int_equal(2 * sums.windows + sums.unmatched_end + sums.unclosed + sums.points, sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(recursion_pairs_with_the_innermost),
        FIXTURE_TEST(overlapping_windows_are_not_each_others_children),
        FIXTURE_TEST(a_skipped_end_spoils_no_other_window),
        FIXTURE_TEST(no_window_pairs_across_a_loss),
        FIXTURE_TEST(a_numbered_window_outlives_its_thread),
        FIXTURE_TEST(an_event_and_its_marker_are_one),
        FIXTURE_TEST(every_marker_is_accounted_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
