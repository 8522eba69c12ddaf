#include "fixture.h"

#define SERIAL 7
#define TID 100

static struct progress *progress;

static int setup(void **state)
{
    fixture_setup(state);
    progress = ((struct fixture *)*state)->model->progress = progress_new("unit");
    progress_begin(progress, SERIAL,
                   &(struct delay_plan){.from_ns = 1000, .until_ns = 5000, .deadline_ns = 9000});
    return 0;
}

static int teardown(void **state)
{
    fixture_teardown(state);
    progress_free(progress);
    return 0;
}

static void send_clock(struct fixture *fixture, struct delay_clock clock)
{
    uint64_t values[sizeof(clock) / sizeof(uint64_t)];

    memcpy(values, &clock, sizeof(clock));
    fixture_record(fixture, RECORD_DELAY, TID, values, ARRAY_LENGTH(values), "");
}

static void run(struct fixture *fixture, uint64_t thread, uint64_t time_ns, uint64_t paid_ns,
                uint64_t percent)
{
    send_clock(fixture, (struct delay_clock){time_ns, SERIAL, paid_ns, percent, thread + 1});
}

static void whole_units_are_timed_without_the_delay(void **state)
{
    run(*state, 1, 500, 100, 0);
    fixture_event(*state, 1, 900, "unit");
    fixture_event(*state, 1, 1100, "unit");
    fixture_event(*state, 1, 2000, "other");
    fixture_event(*state, 1, 3000, "unit");
    run(*state, 1, 4000, 1000, 50);
    assert_false(progress->trial.ended);
    fixture_event(*state, 1, 6000, "unit");
    fixture_event(*state, 1, 7000, "unit");

    assert_true(progress->trial.ended);
    assert_int_equal(progress->trial.begin_ns, 1100 - 100);
    assert_int_equal(progress->trial.end_ns, 6000 - 1000 - 1000);
    assert_int_equal(progress->trial.units, 2);
    assert_int_equal(progress->trial.completions[PROGRESS_TAG + 1], 1);
    assert_int_equal(progress->tags[PROGRESS_TAG].completions, 5);
}

static void a_latency_takes_each_end_from_its_own_thread(void **state)
{
    run(*state, 1, 1000, 200, 0);
    fixture_event(*state, 1, 1000, "END:unit");
    fixture_event(*state, 1, 2000, "START 3 unit");
    run(*state, 2, 2500, 700, 0);
    fixture_event(*state, 2, 3000, "STOP 3 unit");
    fixture_event(*state, 2, 3500, "END:unit");

    assert_int_equal(progress->trial.units, 2);
    assert_int_equal(progress->trial.latencies, 1);
    assert_int_equal(progress->trial.latency_ns, (3000 - 700) - (2000 - 200));
}

static void an_unknown_clock_neither_begins_nor_ends(void **state)
{
    send_clock(*state, (struct delay_clock){.serial = SERIAL - 1, .haskell_thread = 1 + 1});
    fixture_event(*state, 1, 1500, "unit");
    assert_false(progress->trial.began);
    run(*state, 1, 1600, 0, 0);
    fixture_event(*state, 1, 2000, "unit");
    fixture_event(*state, 1 + PROGRESS_CLOCKS, 6000, "unit");
    fixture_event(*state, 1, 9000, "unit");

    assert_false(progress->trial.ended);
    assert_int_equal(progress->trial.units, 1);
}

static void a_time_from_before_a_pause_is_not_charged_with_it(void **state)
{
    run(*state, 1, 3000, 1500, 100);
    assert_int_equal(progress_time(progress, (struct thread_key){TID, THREAD_OS}, 1500).ns, 1500);
}

static void many_tags_leave_the_progress_counted(void **state)
{
    char text[32];

    for (int i = 0; i < TAGS_MAX + 1; i++) {
        snprintf(text, sizeof(text), "point-%d", i);
        fixture_event(*state, 1, 10, text);
    }
    assert_int_equal(progress->tag_count, PROGRESS_TAG + 1 + PROGRESS_OTHER_POINTS_MAX);
    assert_false(progress->tags_missed);
    for (int i = 0; i < DELAY_TAGS_MAX; i++) {
        snprintf(text, sizeof(text), "END:window-%d", i);
        fixture_event(*state, 1, 10, text);
    }
    fixture_event(*state, 1, 10, "unit");
    assert_true(progress->tags_missed);
    assert_int_equal(progress->tags[PROGRESS_TAG].completions, 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(whole_units_are_timed_without_the_delay),
        TEST(a_latency_takes_each_end_from_its_own_thread),
        TEST(an_unknown_clock_neither_begins_nor_ends),
        TEST(a_time_from_before_a_pause_is_not_charged_with_it),
        TEST(many_tags_leave_the_progress_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
