#include "daemon/model/fixture.h"

/* A thread, and its queue as the manual defines it. */
struct truth {
    struct fixture *fixture;
    uint64_t queued_ns;
    bool known;
};

static void pass(struct truth *truth, enum meter meter, uint64_t time_ns)
{
    uint64_t *meters = truth->fixture->meters;

    meters[METER_TIME] += time_ns;
    if (meter == METER_TIME)
        truth->queued_ns += time_ns;
    else
        meters[meter] += time_ns;
}

static void wake(struct truth *truth, bool seen)
{
    uint64_t *meters = truth->fixture->meters;

    pass(truth, METER_BLOCKED, 1000);
    meters[METER_QUEUE_BASE] = seen ? queue_waited_ns(meters) : 0;
    truth->queued_ns = 0;
    truth->known = seen;
}

static void mark(struct truth *truth, const char *text)
{
    fixture_record(truth->fixture, RECORD_GHC_EVENT, 1, truth->fixture->meters, METER_MAX, text);
}

static const struct stat_summary *queued_of(const struct fixture *fixture, const char *tag)
{
    return figures_stat(&fixture_row(fixture, tag)->figures, METRIC_QUEUED);
}

static void wander(struct truth *truth, uint64_t *seed)
{
    for (uint64_t left = unit_random(seed) % 4; left; left--) {
        uint64_t choice = unit_random(seed) % 8;

        if (choice < 2)
            wake(truth, choice);
        else
            pass(truth, choice < 5 ? METER_CPU : METER_TIME, unit_random(seed) % 5000);
    }
}

static void the_queue_begins_at_the_latest_wake_up_or_close(void **state)
{
    struct truth truth = {.fixture = *state};
    uint64_t seed = 16, count = 0, total_ns = 0;

    pass(&truth, METER_TIME, 1000);
    for (int round = 0; round < 5000; round++) {
        wander(&truth, &seed);
        mark(&truth, "START:outer");
        count += truth.known;
        total_ns += truth.known ? truth.queued_ns : 0;
        wander(&truth, &seed);
        mark(&truth, "START:inner");
        mark(&truth, "END:inner");
        wander(&truth, &seed);
        mark(&truth, "END:outer");
        truth.queued_ns = 0;
        truth.known = true;
        assert_int_equal(queued_of(truth.fixture, "outer")->count, count);
        assert_int_equal(queued_of(truth.fixture, "outer")->total, total_ns);
    }
    assert_int_equal(queued_of(truth.fixture, "inner")->count, 0);
}

static void no_queue_spans_a_lost_marker(void **state)
{
    struct truth truth = {.fixture = *state};

    pass(&truth, METER_TIME, 1000);
    wake(&truth, true);
    for (int round = 0; round < 3; round++) {
        truth.fixture->losses += round == 1;
        pass(&truth, METER_TIME, 100 << round);
        mark(&truth, "START:a");
        mark(&truth, "END:a");
    }
    assert_int_equal(queued_of(truth.fixture, "a")->count, 2);
    assert_int_equal(queued_of(truth.fixture, "a")->total, 100 + 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_queue_begins_at_the_latest_wake_up_or_close),
        FIXTURE_TEST(no_queue_spans_a_lost_marker),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
