#include "unit.h"

#include "session/coverage.h"

static void test_blind_time_runs_from_the_first_loss_until_the_probes_are_back(void **state)
{
    struct coverage coverage = {0};

    (void)state;
    coverage_regain(&coverage, 50);
    coverage_lose(&coverage, 100);
    coverage_lose(&coverage, 120);
    assert_int_equal(coverage_blind_ns(&coverage, 130), 30);
    coverage_regain(&coverage, 150);
    assert_int_equal(coverage_blind_ns(&coverage, 999), 50);
}

static void test_a_loss_that_is_reported_late_is_not_counted_twice(void **state)
{
    struct coverage coverage = {0};

    (void)state;
    coverage_lose(&coverage, 100);
    coverage_regain(&coverage, 150);
    coverage_lose(&coverage, 140);
    coverage_regain(&coverage, 170);
    assert_int_equal(coverage_blind_ns(&coverage, 999), 70);
}

static void test_new_code_goes_to_one_scan_and_is_no_loss_by_itself(void **state)
{
    struct coverage coverage = {0};

    (void)state;
    coverage_code_mapped(&coverage, 100);
    coverage_code_mapped(&coverage, 110);
    assert_int_equal(coverage_begin_scan(&coverage, 120), 100);
    assert_int_equal(coverage_begin_scan(&coverage, 130), 0);
    assert_int_equal(coverage.unscanned_since_ns, 100);
    assert_int_equal(coverage_blind_ns(&coverage, 999), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_blind_time_runs_from_the_first_loss_until_the_probes_are_back),
        cmocka_unit_test(test_a_loss_that_is_reported_late_is_not_counted_twice),
        cmocka_unit_test(test_new_code_goes_to_one_scan_and_is_no_loss_by_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
