#include "unit.h"

#include <perfd/version.h>

#include "session/demand.h"
#include "session/trace_options.h"

#define ROOT(percent) ((struct hold){.max_overhead_percent = (percent)})
#define USER(percent) ((struct hold){.by_user = true, .max_overhead_percent = (percent)})

/* The order of the two must not matter. */
static void assert_limit(struct hold one, struct hold other, double percent)
{
    one.next = &other;
    assert_true(demand_of(&one, NULL).max_overhead_percent == percent);
    one.next = NULL;
    other.next = &one;
    assert_true(demand_of(&other, NULL).max_overhead_percent == percent);
}

static void test_the_lowest_named_limit_holds(void **state)
{
    (void)state;
    assert_limit(ROOT(2), ROOT(20), 2);
    assert_limit(ROOT(OVERHEAD_UNLIMITED), ROOT(20), 20);
    assert_limit(USER(1), USER(OVERHEAD_DEFAULT), 1);
}

static void test_the_default_tightens_no_trace(void **state)
{
    (void)state;
    assert_limit(ROOT(OVERHEAD_DEFAULT), ROOT(20), 20);
    assert_limit(ROOT(OVERHEAD_DEFAULT), USER(OVERHEAD_UNLIMITED), OVERHEAD_UNLIMITED);
    assert_limit(ROOT(OVERHEAD_DEFAULT), USER(OVERHEAD_DEFAULT), PERFD_DEFAULT_OVERHEAD_PERCENT);
}

static void test_a_user_cannot_thin_out_what_root_measures(void **state)
{
    (void)state;
    assert_limit(ROOT(20), USER(1), 20);
    assert_limit(ROOT(OVERHEAD_DEFAULT), USER(1), PERFD_DEFAULT_OVERHEAD_PERCENT);
}

static void test_only_a_waiter_for_probes_has_a_say(void **state)
{
    struct hold user = USER(1);
    struct waiter root = {.reason = WAIT_FIGURES, .unlimited = true};

    (void)state;
    assert_false(demand_of(&user, &root).root_asks);
    assert_true(demand_of(&user, &root).max_overhead_percent == 1);
    root.reason = WAIT_PROBES;
    assert_true(demand_of(&user, &root).root_asks);
    assert_true(demand_of(&user, &root).max_overhead_percent == OVERHEAD_UNLIMITED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_lowest_named_limit_holds),
        cmocka_unit_test(test_the_default_tightens_no_trace),
        cmocka_unit_test(test_a_user_cannot_thin_out_what_root_measures),
        cmocka_unit_test(test_only_a_waiter_for_probes_has_a_say),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
