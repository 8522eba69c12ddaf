#include "forking.h"

static void a_wait_is_for_forks_in_the_windows_that_the_waker_worked_for(void **state)
{
    mark(*state, 1, "START outer");
    spawn(*state, 1, 2);
    mark(*state, 1, "START inner");
    work(*state, 2, 100);
    send_progress(*state, 2, true, 1);
    end(*state, 2);
    waited(*state, 1, 2, 100);
    work(*state, 9, 7);
    waited(*state, 1, 9, 7);
    mark(*state, 1, "END inner");
    mark(*state, 1, "END outer");
    assert_int_equal(sum(*state, "outer", METRIC_BLOCKED_FORKS).total, 100);
    assert_int_equal(sum(*state, "outer", METRIC_BLOCKED_MVAR).total, 7);
    assert_int_equal(sum(*state, "inner", METRIC_BLOCKED_MVAR).total, 107);
}

static void wake(struct fixture *fixture, uint64_t id, uint64_t waker, uint64_t ns)
{
    send_progress(fixture, waker, false, id);
    waited(fixture, id, waker, ns);
}

static const struct awaited *close_awaited(struct fixture *fixture)
{
    struct slow_list list;

    mark(fixture, 1, "END a");
    slow_list(&fixture->tally->slow, fixture_row(fixture, "a")->key.tag, 0, UINT64_MAX, &list);
    assert_true(list.windows[0]->has_awaited);
    return slow_awaited(list.windows[0]);
}

static void the_queue_of_a_job_runs_from_its_offer(void **state)
{
    const struct awaited *awaited;

    mark(*state, 1, "START a");
    now_ns += 7;
    job(*state, 1, JOB_OFFER, 77);
    now_ns += 200;
    for (int i = 0; i < 2; i++) {
        job(*state, 2, JOB_BEGIN, 77);
        work(*state, 2, 30);
        job(*state, 2, JOB_END, 77);
        now_ns += 5;
    }
    wake(*state, 1, 2, 270);
    awaited = close_awaited(*state);
    assert_int_equal(awaited->queued_ns, 205);
    assert_int_equal(awaited->cost.wall_ns, 60);
}

/* As in mapConcurrently, 3 only waits for a fork. That gets a connection from each of the others.
 */
static void the_last_fork_at_a_pool_is_awaited_with_all_its_waits(void **state)
{
    const struct awaited *awaited;

    mark(*state, 1, "START a");
    spawn(*state, 1, 2);
    spawn(*state, 1, 3);
    spawn(*state, 1, 5);
    now_ns += 20;
    spawn(*state, 3, 4);
    work(*state, 5, 200);
    wake(*state, 4, 5, 200);
    work(*state, 2, 100);
    wake(*state, 4, 2, 100);
    wake(*state, 1, 2, 320);
    work(*state, 4, 10);
    wake(*state, 3, 4, 310);
    wake(*state, 1, 3, 10);
    awaited = close_awaited(*state);
    assert_int_equal(awaited->thread.id, 4);
    assert_int_equal(awaited->longest.wall_ns, 300);
    assert_int_equal(awaited->longest.waker, 0);
}

static void of_successive_forks_the_longest_is_awaited(void **state)
{
    mark(*state, 1, "START a");
    for (uint64_t id = 2; id <= 4; id++) {
        spawn(*state, 1, id);
        work(*state, id, id == 3 ? 100 : 10);
        wake(*state, 1, id, id == 3 ? 100 : 10);
    }
    assert_int_equal(close_awaited(*state)->thread.id, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_wait_is_for_forks_in_the_windows_that_the_waker_worked_for),
        FIXTURE_TEST(the_queue_of_a_job_runs_from_its_offer),
        FIXTURE_TEST(the_last_fork_at_a_pool_is_awaited_with_all_its_waits),
        FIXTURE_TEST(of_successive_forks_the_longest_is_awaited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
