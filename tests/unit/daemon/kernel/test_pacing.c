#include "unit.h"

#include "kernel/pacing.h"

static void test_the_period_outlasts_pauses_and_seldom_changes(void **state)
{
    struct pacing pacing = {1, 1};
    uint64_t seed = 6, changes = 0;

    (void)state;
    for (int review = 0; review < 10000; review++) {
        uint64_t before = pacing.period;
        uint64_t events = review % 100 < 10 ? 800000 + unit_random(&seed) % 400000 : 0;

        pacing_review(&pacing, events, PACING_REVIEW_NS, PACING_REVIEW_NS);
        assert_in_range(pacing.period, 400000, 2400000);
        changes += pacing.period != before;
    }
    assert_in_range(changes, 1, 3);
    for (int review = 0; review < 20000; review++)
        pacing_review(&pacing, 0, PACING_REVIEW_NS, PACING_REVIEW_NS);
    assert_int_equal(pacing.period, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_period_outlasts_pauses_and_seldom_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
