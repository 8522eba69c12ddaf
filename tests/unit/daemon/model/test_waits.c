#include "fixture.h"

#define PEERS 40

static void wait_for_port(struct fixture *fixture, uint64_t from_ns, uint64_t wall_ns,
                          uint16_t port)
{
    struct wait_record wait = {
        .record = {RECORD_WAIT, WAITED_VALUES, TARGET_HEAD_BYTES + 4, .thread = 1},
        .values = {[WAITED_FROM] = from_ns,
                   [WAITED_UNTIL] = from_ns + wall_ns,
                   [WAITED_CAUSE] = WAIT_BLOCKED_IO,
                   [WAITED_NS] = wall_ns,
                   [WAITED_DESCRIPTOR] = 1 + from_ns % 3},
        .target = {TARGET_TCP, 4, port, {127, 0, 0, 1}}};

    assert_true(model_record(fixture->model, &wait, sizeof(wait)));
}

static void what_took_most_time_is_listed_and_never_overstated(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seed = 1, now_ns = 1;

    for (int round = 0; round < 200; round++) {
        uint64_t truth_ns[PEERS] = {0}, start_ns = now_ns;
        uint16_t chief = unit_random(&seed) % PEERS;
        struct wait waits[SLOW_WAITS_MAX];
        struct slow_list list;

        fixture_event(fixture, 1, now_ns, "START:a");
        /* A few long waits come first, and the chief peer's short ones alternate with others. */
        for (int i = 0; i < 2000; i++) {
            uint16_t port = i > 20 && i % 3 ? chief : unit_random(&seed) % PEERS;
            uint64_t wall_ns = 1 + unit_random(&seed) % (i > 20 ? 100 : 1000);

            wait_for_port(fixture, now_ns, wall_ns, port);
            truth_ns[port] += wall_ns;
            now_ns += wall_ns;
        }
        fixture_event(fixture, 1, now_ns, "END:a");
        assert_int_equal(fixture->model->wait_bytes, 0);

        slow_list(&fixture->tally->slow, fixture_row(fixture, "a")->key.tag, 0, UINT64_MAX, &list);
        slow_waits(list.windows[0], waits);
        assert_int_equal(list.windows[0]->wait_count, SLOW_WAITS_MAX);
        assert_int_equal(waits[0].target.port, chief);
        assert_int_equal(waits[0].descriptor, 0);
        assert_true(waits[0].wall_ns + (now_ns - start_ns) / WAITS_TRACKED >= truth_ns[chief]);
        for (size_t i = 0; i < SLOW_WAITS_MAX; i++)
            assert_true(waits[i].wall_ns <= truth_ns[waits[i].target.port]);
        model_remove_tally(fixture->model, fixture->tally);
        fixture->tally = model_add_tally(fixture->model);
    }
}

static void a_damaged_wait_is_refused(void **state)
{
    struct fixture *fixture = *state;
    struct wait_record good = {
        .record = {RECORD_SLEEP, WAITED_VALUES, .text_bytes = sizeof(good.target)}};
    struct wait_record bad[] = {good, good, good};

    bad[0].target.kind = TARGET_KINDS;
    bad[1].target.name_bytes = sizeof(good.target.name) + 1;
    bad[2].values[WAITED_CAUSE] = WAIT_CAUSES;
    assert_true(model_record(fixture->model, &good, sizeof(good)));
    for (size_t i = 0; i < 3; i++)
        assert_false(model_record(fixture->model, &bad[i], sizeof(good)));
}

static void throttled_time_counts_once_however_many_threads_report_it(void **state)
{
    enum {
        PERIOD = 20,
        PERIODS = THROTTLES_KEPT + 100
    };
    static bool throttled[PERIOD * PERIODS + 1];
    struct throttles *throttles = &((struct fixture *)*state)->model->throttles;
    uint64_t seed = 1;

    for (uint64_t until = PERIOD; until <= (uint64_t)PERIOD * PERIODS; until += PERIOD) {
        uint64_t from = until - unit_random(&seed) % (until < 1000 ? until : 1000), truth = 0;

        for (uint64_t threads = unit_random(&seed) % 4 + 1; threads; threads--) {
            uint64_t held = 1 + unit_random(&seed) % (until % 500 ? PERIOD - 1 : 3 * PERIOD);

            throttles_add(throttles, until - held, until);
            memset(&throttled[until - held], true, held);
        }
        for (uint64_t time = from; time < until - 1; time++)
            truth += throttled[time];
        assert_int_equal(throttles_between(throttles, from, until - 1), truth);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(what_took_most_time_is_listed_and_never_overstated),
        FIXTURE_TEST(a_damaged_wait_is_refused),
        FIXTURE_TEST(throttled_time_counts_once_however_many_threads_report_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
