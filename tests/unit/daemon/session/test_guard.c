#include "unit.h"

#include <sys/param.h>

#include "session/guard.h"

#define BOOT_NS (1000 * NS_PER_S)
#define CHANGE_NS (20 * NS_PER_MS) /* from a verdict to the new probes */
#define NO_SLICES (DETAIL_WAKEUPS | DETAIL_SLICES)

static struct guard limited(bool has_detail)
{
    struct guard guard = {.has_detail = has_detail};

    guard_set_limit(&guard, 5);
    assert_int_equal(guard_settle(&guard, (struct guard_reading){.time_ns = BOOT_NS}), GUARD_GO_ON);
    return guard;
}

static enum guard_verdict spend(struct guard *guard, uint64_t time_ms, uint64_t cpu_ms,
                                uint64_t markers_ms)
{
    return guard_settle(guard, (struct guard_reading){BOOT_NS + time_ms * NS_PER_MS,
                                                      cpu_ms * NS_PER_MS,
                                                      {{markers_ms * NS_PER_MS}}});
}

/* A process that keeps one CPU busy. */
struct world {
    struct guard guard;
    double cost[1 + DETAIL_CLASSES]; /* for each unit of its own work */
    struct guard_reading now;
    unsigned missing, changes;
    uint64_t changed_ns;
    double worst_slowdown; /* since the start, from the first second on */
};

static struct world busy(double markers, double wakeups, double slices, double collections,
                         double forks)
{
    return (struct world){.guard = limited(true),
                          .cost = {markers, wakeups, slices, collections, forks},
                          .now.time_ns = BOOT_NS};
}

/* Stops at a lift. */
static enum guard_verdict run(struct world *world, uint64_t seconds)
{
    for (uint64_t ms = 0; ms < seconds * 1000; ms++) {
        double whole = 1, spent_ns;
        enum guard_verdict verdict;

        if (world->now.time_ns >= world->changed_ns)
            world->missing = world->guard.too_costly;
        for (unsigned i = 0; i <= DETAIL_CLASSES; i++)
            whole += world->missing << 1 >> i & 1 ? 0 : world->cost[i];
        for (unsigned i = 0; i <= DETAIL_CLASSES; i++) {
            if (!(world->missing << 1 >> i & 1))
                world->now.spent.ns[i] += (uint64_t)(NS_PER_MS * world->cost[i] / whole);
        }
        world->now.time_ns += NS_PER_MS;
        world->now.cpu_ns += NS_PER_MS;
        spent_ns = (double)guard_total_ns(&world->now.spent);
        if (world->now.cpu_ns >= NS_PER_S)
            world->worst_slowdown =
                MAX(world->worst_slowdown, spent_ns / ((double)world->now.cpu_ns - spent_ns));
        verdict = guard_settle(&world->guard, world->now);
        if (verdict == GUARD_LIFT)
            return verdict;
        if (verdict == GUARD_LESS_DETAIL)
            guard_give_up(&world->guard);
        if (verdict != GUARD_GO_ON) {
            world->changes++;
            world->changed_ns = world->now.time_ns + CHANGE_NS;
        }
    }
    return GUARD_GO_ON;
}

static void test_hits_are_priced_by_the_first_measurement(void **state)
{
    struct guard guard = {0};
    uint32_t charged_ns[2];

    (void)state;
    guard_set_prices(&guard, (uint64_t[]){1000, 0}, charged_ns);
    guard_set_prices(&guard, (uint64_t[]){7, 3000}, charged_ns);
    assert_int_equal(charged_ns[false], 1300);
    assert_int_equal(charged_ns[true], 3900);
}

static void test_savings_stop_at_what_one_second_earns(void **state)
{
    struct guard guard = limited(false);

    (void)state;
    assert_int_equal(spend(&guard, 9000, 0, 0), GUARD_GO_ON);
    assert_int_equal(spend(&guard, 9000, 0, 49), GUARD_GO_ON);
    assert_int_equal(spend(&guard, 9000, 0, 51), GUARD_LIFT);
}

static void test_cpu_time_earns_but_not_that_of_the_probes(void **state)
{
    struct guard working = limited(false), probed = limited(false);

    (void)state;
    assert_int_equal(spend(&working, 1000, 8400, 400), GUARD_GO_ON);
    assert_int_equal(spend(&probed, 1000, 7200, 400), GUARD_LIFT);
}

static void test_a_pause_repays_the_debt_and_refills_the_savings(void **state)
{
    struct guard guard = limited(false);
    struct guard_reading now = {BOOT_NS, 150, {{60 * NS_PER_MS}}};
    uint64_t pause_ns;

    (void)state;
    assert_int_equal(spend(&guard, 0, 0, 60), GUARD_LIFT);
    pause_ns = guard_lift(&guard, 100);
    assert_in_range(pause_ns, 1200 * NS_PER_MS - 1, 1200 * NS_PER_MS + 1);
    assert_int_equal(guard_paused_cpu_ns(&guard, 130), 30);
    now.time_ns += pause_ns;
    guard_resume(&guard, now);
    assert_false(guard.lifted);
    assert_int_equal(guard_paused_cpu_ns(&guard, 999), 50);
    assert_in_range((uint64_t)guard.savings_ns, 50 * NS_PER_MS - 1, 50 * NS_PER_MS);
}

static void test_a_debt_under_a_debugger_is_forgiven(void **state)
{
    struct guard guard = limited(false);

    (void)state;
    assert_int_equal(spend(&guard, 0, 0, 1000), GUARD_LIFT);
    guard_overrule(&guard);
    assert_int_equal(spend(&guard, 0, 0, 1000), GUARD_GO_ON);
    assert_true(guard.overruled);
    assert_int_equal(guard.lifts, 0);
}

static void test_one_change_gives_up_no_more_than_is_needed(void **state)
{
    struct {
        struct world world;
        unsigned missing;
    } cases[] = {
        {busy(0.01, 0.01, 0.02, 0.005, 0), 0},
        {busy(0.01, 0.08, 0.02, 0.005, 0), DETAIL_WAKEUPS},
        {busy(0.01, 15, 30, 0.005, 0), NO_SLICES},
        {busy(0.01, 0, 0.1, 0.1, 0), NO_SLICES | DETAIL_COLLECTIONS},
        {busy(0.01, 0, 0.045, 0.02, 0), NO_SLICES | DETAIL_COLLECTIONS},
        {busy(0.01, 1, 3, 0.005, 1), NO_SLICES | DETAIL_FORKS},
        {busy(0.01, 1, 3, 0.2, 1), DETAIL_OF_RUNTIME},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(run(&cases[i].world, 3), GUARD_GO_ON);
        assert_int_equal(cases[i].world.missing, cases[i].missing);
        assert_int_equal(cases[i].world.changes, cases[i].missing != 0);
        assert_true(cases[i].world.worst_slowdown <= 0.05);
    }
}

static void test_bursts_are_only_for_markers_past_the_limit(void **state)
{
    struct world near = busy(0.048, 10, 20, 1, 1), past = busy(0.06, 10, 20, 1, 1);
    struct world flood = busy(5, 0, 0.01, 0.01, 0);

    (void)state;
    assert_int_equal(run(&near, 300), GUARD_GO_ON);
    assert_int_equal(run(&past, 300), GUARD_LIFT);
    assert_int_equal(past.missing, DETAIL_OF_RUNTIME);
    assert_int_equal(run(&flood, 1), GUARD_LIFT);
    assert_int_equal(flood.missing, 0);
}

static void test_context_switches_go_last_and_only_to_avoid_bursts(void **state)
{
    struct {
        bool has_detail;
        double markers, slices, switches;
        unsigned missing;
        enum guard_verdict verdict;
    } cases[] = {
        {false, 0.01, 0, 0.03, 0, GUARD_GO_ON},
        {false, 0.01, 0, 0.2, DETAIL_SWITCHES, GUARD_GO_ON},
        {false, 0.1, 0, 0.2, 0, GUARD_LIFT},
        {true, 0.01, 3, 0.02, NO_SLICES, GUARD_GO_ON},
        {true, 0.01, 3, 0.2, DETAIL_ALL, GUARD_GO_ON},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct world world = busy(cases[i].markers, 0, cases[i].slices, 0, 0);

        world.guard = limited(cases[i].has_detail);
        world.cost[DETAIL_CLASSES] = cases[i].switches;
        assert_int_equal(run(&world, 3), cases[i].verdict);
        assert_int_equal(world.missing, cases[i].missing);
    }
}

static void test_trials_grow_rarer_and_fit_in_the_limit(void **state)
{
    struct world world = busy(0.01, 15, 30, 0, 0);

    (void)state;
    /* After 4, 12, 28, 60, 124, 252, 380 and 508 s. */
    assert_int_equal(run(&world, 600), GUARD_GO_ON);
    assert_int_equal(world.changes, 1 + 2 * 8);
    assert_true(world.worst_slowdown <= 0.05);

    world.cost[1] = world.cost[2] = 0.01;
    run(&world, 300);
    assert_int_equal(world.missing, 0);
    world.cost[2] = 30;
    run(&world, 1);
    assert_int_equal(world.missing, NO_SLICES);
    assert_int_equal(world.guard.backoff_ns, GUARD_BACKOFF_MIN_NS);
}

static void test_what_was_spent_with_no_limit_is_not_owed(void **state)
{
    struct world world = busy(0.01, 15, 30, 0, 0);

    (void)state;
    run(&world, 1);
    guard_set_limit(&world.guard, 0);
    assert_int_equal(world.guard.too_costly, 0);
    guard_set_limit(&world.guard, 5);
    assert_int_equal(spend(&world.guard, 9000, 9000, 8000), GUARD_GO_ON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hits_are_priced_by_the_first_measurement),
        cmocka_unit_test(test_savings_stop_at_what_one_second_earns),
        cmocka_unit_test(test_cpu_time_earns_but_not_that_of_the_probes),
        cmocka_unit_test(test_a_pause_repays_the_debt_and_refills_the_savings),
        cmocka_unit_test(test_a_debt_under_a_debugger_is_forgiven),
        cmocka_unit_test(test_one_change_gives_up_no_more_than_is_needed),
        cmocka_unit_test(test_bursts_are_only_for_markers_past_the_limit),
        cmocka_unit_test(test_context_switches_go_last_and_only_to_avoid_bursts),
        cmocka_unit_test(test_trials_grow_rarer_and_fit_in_the_limit),
        cmocka_unit_test(test_what_was_spent_with_no_limit_is_not_owed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
