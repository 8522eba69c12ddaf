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
    assert_int_equal(row->figures.stats[METRIC_WALL].min, 40);
    assert_int_equal(row->figures.stats[METRIC_WALL].max, 1000);
    assert_int_equal(row->figures.sums[TAG_SELF_WALL_NS], 1000);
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
    assert_int_equal(fixture_row(fixture, "a")->figures.sums[TAG_SELF_WALL_NS], 200);
    assert_int_equal(fixture_row(fixture, "b")->figures.sums[TAG_SELF_WALL_NS], 400);
    assert_int_equal(fixture_row(fixture, "outer")->figures.sums[TAG_SELF_WALL_NS], 500);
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
    assert_int_equal(fixture_row(fixture, "thrown")->figures.stats[METRIC_WALL].total, 30);
    assert_int_equal(fixture_row(fixture, "outer")->figures.sums[TAG_SELF_WALL_NS], 970);
    assert_int_equal(fixture_sum(fixture).unclosed, THREAD_WINDOWS_MAX - 2);
    assert_int_equal(fixture_sum(fixture).evicted, 2 * THREAD_WINDOWS_MAX + 2);
}

static void an_evicted_window_is_counted_once(void **state)
{
    struct fixture *fixture = *state;
    struct fixture_sums sums;
    char text[32];

    /* The first 100 outlive their threads, and so have passed for unclosed. */
    for (unsigned i = 0; i < 2 * (PROCESS_WINDOWS_MAX + 500); i++) {
        bool starts = i < PROCESS_WINDOWS_MAX + 500;
        unsigned number = i % (PROCESS_WINDOWS_MAX + 500);

        snprintf(text, sizeof(text), "%s %u job", starts ? "START" : "STOP", number);
        fixture_event(fixture, 1 + number, i, text);
        if (i < 100)
            fixture_end_thread(fixture, 1 + number, 1);
    }
    sums = fixture_sum(fixture);
    assert_int_equal(sums.windows, PROCESS_WINDOWS_MAX);
    assert_true(sums.evicted == 500 && sums.late_ends == 500);
    assert_int_equal(sums.unclosed + sums.unmatched_end, 0);
    fixture_event(fixture, 1, 1000000, "STOP 1 job");
    assert_int_equal(fixture_sum(fixture).unmatched_end, 1);
}

static void a_pause_cuts_windows_at_either_end(void **state)
{
    struct fixture *fixture = *state;

    fixture_event(fixture, 1, 10, "START:across");
    model_pause(fixture->model);
    fixture_event(fixture, 1, 2 * GAP_REACH_NS, "END:across");
    fixture_event(fixture, 2, 3 * GAP_REACH_NS - 1, "END:begun in the pause");
    assert_int_equal(fixture_sum(fixture).cut, 2);
    assert_int_equal(fixture_sum(fixture).unmatched_end, 0);
    fixture_event(fixture, 2, 3 * GAP_REACH_NS, "END:never begun");
    assert_int_equal(fixture_sum(fixture).unmatched_end, 1);
}

static void a_lost_start_or_end_is_no_fault_of_the_program(void **state)
{
    struct fixture *fixture = *state;

    fixture_event(fixture, 1, 10, "START:end lost");
    model_expect_losses(fixture->model, true);
    model_expect_losses(fixture->model, false);
    fixture_end_thread(fixture, 1, 10);
    fixture_event(fixture, 2, 20, "END:start lost");
    fixture_event(fixture, 2, 30, "START:thrown");
    fixture_end_thread(fixture, 2, 10);
    assert_int_equal(fixture_sum(fixture).broken, 2);
    assert_int_equal(fixture_sum(fixture).unclosed, 1);
    assert_int_equal(fixture_sum(fixture).unmatched_end, 0);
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
    assert_int_equal(fixture_sum(fixture).broken, 2);
    assert_int_equal(fixture_sum(fixture).late_ends, 2);
    assert_int_equal(fixture_sum(fixture).unclosed + fixture_sum(fixture).unmatched_end, 0);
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
    assert_int_equal(row->figures.stats[METRIC_WALL].total, 300);
    assert_int_equal(row->figures.stats[METRIC_CPU].count, 0);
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
    assert_true(sums.windows && sums.crossed && sums.unclosed && sums.unmatched_end && sums.broken);
    assert_int_equal(2 * sums.windows + sums.unmatched_end + sums.unclosed + sums.broken +
                         sums.late_ends + sums.points,
                     sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(recursion_pairs_with_the_innermost),
        FIXTURE_TEST(overlapping_windows_are_not_each_others_children),
        FIXTURE_TEST(a_skipped_end_spoils_no_other_window),
        FIXTURE_TEST(an_evicted_window_is_counted_once),
        FIXTURE_TEST(a_pause_cuts_windows_at_either_end),
        FIXTURE_TEST(a_lost_start_or_end_is_no_fault_of_the_program),
        FIXTURE_TEST(no_window_pairs_across_a_loss),
        FIXTURE_TEST(a_numbered_window_outlives_its_thread),
        FIXTURE_TEST(an_event_and_its_marker_are_one),
        FIXTURE_TEST(every_marker_is_accounted_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
