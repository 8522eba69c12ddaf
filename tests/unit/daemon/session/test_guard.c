#include "unit.h"

#include "session/guard.h"

#define BOOT_NS (1000 * NS_PER_S)

/* With the full savings of a limit of 5%, which are 50 ms. */
static struct guard saved_up(void)
{
    struct guard guard = {0};

    assert_false(guard_settle(&guard, 5, (struct guard_reading){BOOT_NS, 0, 0}));
    return guard;
}

static void test_hits_are_priced_by_the_first_measurement(void **state)
{
    struct guard guard = {0};

    (void)state;
    guard_set_prices(&guard, (uint64_t[]){1000, 0});
    guard_set_prices(&guard, (uint64_t[]){7, 3000});
    assert_int_equal(guard_cost_ns(&guard, (struct hit_counts){{10, 2}}), 20800);
}

static void test_savings_stop_at_what_one_second_earns(void **state)
{
    struct guard guard = saved_up();

    (void)state;
    assert_false(guard_settle(&guard, 5, (struct guard_reading){BOOT_NS, 0, 49 * NS_PER_MS}));
    assert_true(guard_settle(&guard, 5, (struct guard_reading){BOOT_NS, 0, 51 * NS_PER_MS}));
}

static void test_cpu_time_earns_but_not_that_of_the_probes(void **state)
{
    struct guard busy = saved_up(), probed = saved_up();

    (void)state;
    assert_false(guard_settle(
        &busy, 5, (struct guard_reading){BOOT_NS + NS_PER_S, 8400 * NS_PER_MS, 400 * NS_PER_MS}));
    assert_true(guard_settle(
        &probed, 5, (struct guard_reading){BOOT_NS + NS_PER_S, 7200 * NS_PER_MS, 400 * NS_PER_MS}));
}

static void test_a_pause_repays_the_debt_and_refills_the_savings(void **state)
{
    struct guard guard = saved_up();
    struct guard_reading now = {BOOT_NS, 0, 60 * NS_PER_MS};
    uint64_t pause_ns;

    (void)state;
    assert_true(guard_settle(&guard, 5, now));
    pause_ns = guard_lift(&guard, 5, 100);
    assert_in_range(pause_ns, 1200 * NS_PER_MS - 1, 1200 * NS_PER_MS + 1);
    assert_int_equal(guard_paused_cpu_ns(&guard, 130), 30);
    now.time_ns += pause_ns;
    now.cpu_ns = 150;
    guard_resume(&guard, 5, now);
    assert_false(guard.lifted);
    assert_int_equal(guard_paused_cpu_ns(&guard, 999), 50);
    assert_in_range((uint64_t)guard.savings_ns, 50 * NS_PER_MS - 1, 50 * NS_PER_MS);
}

static void test_a_debt_under_a_debugger_is_forgiven(void **state)
{
    struct guard guard = saved_up();
    struct guard_reading now = {BOOT_NS, 0, NS_PER_S};

    (void)state;
    assert_true(guard_settle(&guard, 5, now));
    guard_overrule(&guard);
    assert_false(guard_settle(&guard, 5, now));
    assert_true(guard.overruled);
    assert_int_equal(guard.lifts, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hits_are_priced_by_the_first_measurement),
        cmocka_unit_test(test_savings_stop_at_what_one_second_earns),
        cmocka_unit_test(test_cpu_time_earns_but_not_that_of_the_probes),
        cmocka_unit_test(test_a_pause_repays_the_debt_and_refills_the_savings),
        cmocka_unit_test(test_a_debt_under_a_debugger_is_forgiven),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
