#include "unit.h"

#include "session/life.h"

#define WAITERS 6

/* Stands in for the driver, and checks each step against what has really happened. */
struct world {
    struct life life;
    struct life_facts facts;
    uint64_t ring_end;
    enum life_step job; /* STEP_WAIT if none runs */
    unsigned retiring;
    bool probes, lifted, draining, exited, stopped, closed, freed;
    unsigned scans_begun, last_good_scan;
    struct client {
        struct waiter waiter;
        bool waiting;
        unsigned scans_needed;
    } clients[WAITERS];
};

static enum life_step next(struct world *world)
{
    struct waiter *answered;

    return life_next(&world->life, &world->facts, &answered);
}

static void wait_for(struct world *world, unsigned index, enum wait_for reason)
{
    struct client *client = &world->clients[index];

    *client = (struct client){.waiter.reason = reason, .waiting = true};
    if (reason == WAIT_PROBES)
        client->scans_needed = world->scans_begun + !!(world->life.needs & NEED_SCAN);
    life_add_waiter(&world->life, &client->waiter, world->ring_end);
}

/* Held by a span, with its first scan done. */
static void begin_traced(struct world *world)
{
    *world = (struct world){.facts = {.held = true, .guarded = true}};
    life_init(&world->life);
    assert_int_equal(next(world), STEP_SCAN);
    life_handle(&world->life, LIFE_JOB_DONE);
    assert_int_equal(next(world), STEP_WAIT);
}

static void test_a_detach_is_answered_once_all_probes_are_gone(void **state)
{
    struct world world;

    (void)state;
    begin_traced(&world);
    life_handle(&world.life, LIFE_RETIRING);
    world.facts.held = false;
    wait_for(&world, 0, WAIT_RELEASE);
    assert_int_equal(next(&world), STEP_STOP);
    life_handle(&world.life, LIFE_STOPPED);
    assert_int_equal(next(&world), STEP_WAIT);
    life_handle(&world.life, LIFE_RETIRED);
    assert_int_equal(next(&world), STEP_CLOSE);
    assert_int_equal(next(&world), STEP_WAIT);
    life_handle(&world.life, LIFE_JOB_DONE);
    assert_int_equal(next(&world), STEP_ANSWER);
    assert_int_equal(next(&world), STEP_FREE);
}

static void test_a_write_to_the_runtime_is_undone_unless_the_process_has_ended(void **state)
{
    struct world world;

    (void)state;
    for (int exited = false; exited <= true; exited++) {
        begin_traced(&world);
        world.facts = (struct life_facts){.runtime_written = true};
        if (exited)
            life_handle(&world.life, LIFE_EXITED);
        assert_int_equal(next(&world), exited ? STEP_STOP : STEP_RESTORE_RUNTIME);
    }
}

static void test_a_scan_across_an_exec_answers_nobody_and_is_done_again(void **state)
{
    struct world world;

    (void)state;
    begin_traced(&world);
    life_handle(&world.life, LIFE_CODE_CHANGED);
    wait_for(&world, 0, WAIT_PROBES);
    assert_int_equal(next(&world), STEP_SCAN);
    assert_int_equal(world.life.scan_needs, NEED_SCAN);
    life_handle(&world.life, LIFE_EXEC);
    assert_true(world.life.scan_outdated);
    life_handle(&world.life, LIFE_SCAN_DISCARDED);
    assert_int_equal(next(&world), STEP_SCAN);
    assert_int_equal(world.life.scan_needs, NEED_SCAN | NEED_REPLACE | NEED_RESTART);
    assert_false(world.life.scan_outdated);
    life_handle(&world.life, LIFE_JOB_DONE);
    assert_int_equal(next(&world), STEP_ANSWER);
}

static void test_a_failed_scan_leaves_its_needs_to_the_next_but_starts_none(void **state)
{
    struct world world;

    (void)state;
    begin_traced(&world);
    life_handle(&world.life, LIFE_PROBES_LOST);
    assert_int_equal(next(&world), STEP_SCAN);
    life_handle(&world.life, LIFE_SCAN_FAILED);
    assert_int_equal(next(&world), STEP_WAIT);
    life_handle(&world.life, LIFE_CODE_CHANGED);
    assert_int_equal(next(&world), STEP_SCAN);
    assert_int_equal(world.life.scan_needs, NEED_SCAN | NEED_REPLACE | NEED_RESTART);
}

static void test_a_pause_keeps_no_waiter_but_the_one_that_ends_it(void **state)
{
    struct world world;

    (void)state;
    begin_traced(&world);
    life_handle(&world.life, LIFE_COST_CHANGED);
    assert_int_equal(next(&world), STEP_REVIEW_COST);
    life_handle(&world.life, LIFE_LIFTED);
    life_handle(&world.life, LIFE_CODE_CHANGED);
    wait_for(&world, 0, WAIT_PROBES);
    assert_int_equal(next(&world), STEP_WAIT);
    life_handle(&world.life, LIFE_DRAINED);
    assert_int_equal(next(&world), STEP_ANSWER);
    assert_int_equal(next(&world), STEP_WAIT);

    wait_for(&world, 1, WAIT_PROBES);
    life_handle(&world.life, LIFE_PAUSE_OVER);
    assert_int_equal(next(&world), STEP_SCAN);
    assert_true(world.life.scan_needs & NEED_RESTART);
    life_handle(&world.life, LIFE_JOB_DONE);
    assert_int_equal(next(&world), STEP_ANSWER);
}

static void test_figures_wait_for_the_records_in_a_new_ring(void **state)
{
    struct world world;

    (void)state;
    begin_traced(&world);
    life_handle(&world.life, LIFE_RING_PRESSED);
    assert_int_equal(next(&world), STEP_GROW);
    wait_for(&world, 0, WAIT_FIGURES);
    assert_int_equal(next(&world), STEP_WAIT);
    life_change_ring(&world.life, 64);
    life_handle(&world.life, LIFE_JOB_DONE);
    assert_int_equal(next(&world), STEP_WAIT);
    world.facts.ring_read = 64;
    assert_int_equal(next(&world), STEP_ANSWER);
}

static void check_answer(struct world *world, struct client *client, uint64_t *seed)
{
    enum wait_for reason = client->waiter.reason;

    assert_true(client->waiting);
    client->waiting = false;
    if (reason == WAIT_RELEASE) {
        assert_true(world->closed || (world->facts.held && !world->stopped));
    } else if (!world->stopped) {
        assert_false(world->exited || world->facts.forfeit);
        assert_true(world->facts.ring_read >= client->waiter.ring_end);
        assert_true(world->lifted || world->last_good_scan >= client->scans_needed);
        world->facts.held |= reason == WAIT_PROBES && unit_random(seed) % 4;
    }
}

static void retire_probes(struct world *world)
{
    if (!world->probes)
        return;
    world->probes = false;
    world->retiring++;
    life_handle(&world->life, LIFE_RETIRING);
}

static void take_step(struct world *world, enum life_step step, uint64_t *seed)
{
    assert_int_equal(world->job, STEP_WAIT);
    assert_false(world->draining);
    assert_int_equal(world->closed, step == STEP_FREE);
    assert_int_equal(world->stopped, step == STEP_CLOSE || step == STEP_FREE);
    assert_true(!world->exited || world->stopped || step == STEP_STOP);
    if (step == STEP_REVIEW_COST && unit_random(seed) % 2) {
        assert_true(world->probes);
        retire_probes(world);
        world->lifted = world->draining = true;
        life_handle(&world->life, LIFE_LIFTED);
    } else if (step == STEP_STOP) {
        assert_true(world->exited || !world->facts.runtime_written);
        assert_true(world->exited || world->facts.forfeit || !world->facts.held);
        world->stopped = true;
        life_handle(&world->life, LIFE_STOPPED);
    } else if (step == STEP_FREE) {
        assert_false(world->facts.held || world->probes || world->retiring);
        for (unsigned i = 0; i < WAITERS; i++)
            assert_false(world->clients[i].waiting);
        world->freed = true;
    } else if (step != STEP_REVIEW_COST) {
        assert_false(step == STEP_SCAN && world->lifted);
        assert_false(step == STEP_CLOSE && world->retiring);
        world->scans_begun += step == STEP_SCAN;
        world->job = step;
    }
}

static void take_steps(struct world *world, uint64_t *seed)
{
    for (unsigned count = 0; !world->freed; count++) {
        struct waiter *answered;
        enum life_step step;

        assert_in_range(count, 0, WAITERS + 4);
        world->facts.guarded = world->probes;
        step = life_next(&world->life, &world->facts, &answered);
        if (step == STEP_WAIT)
            return;
        if (step == STEP_ANSWER)
            check_answer(world, (struct client *)answered, seed);
        else
            take_step(world, step, seed);
    }
}

static void finish_job(struct world *world, bool succeeds)
{
    enum life_event event = LIFE_JOB_DONE;

    if (world->job == STEP_WAIT)
        return;
    if (world->job == STEP_SCAN && world->life.scan_outdated) {
        event = LIFE_SCAN_DISCARDED;
    } else if (world->job == STEP_SCAN) {
        world->last_good_scan = world->scans_begun;
        if (succeeds)
            retire_probes(world);
        world->probes |= succeeds;
        event = succeeds ? LIFE_JOB_DONE : LIFE_SCAN_FAILED;
    } else if (world->job == STEP_GROW && succeeds) {
        world->facts.ring_read = 0;
        life_change_ring(&world->life, world->ring_end = 8);
    } else if (world->job == STEP_CHECK_RUNTIME || world->job == STEP_RESTORE_RUNTIME) {
        world->facts.runtime_written = world->job == STEP_CHECK_RUNTIME;
    } else if (world->job == STEP_CLOSE) {
        world->probes = false;
        world->closed = true;
    }
    world->job = STEP_WAIT;
    life_handle(&world->life, event);
}

/* What happens by itself, given time. */
static void make_progress(struct world *world, uint64_t choice)
{
    if (choice % 4 == 0) {
        finish_job(world, choice / 4 % 4);
    } else if (choice % 4 == 1) {
        world->facts.ring_read = world->ring_end;
        world->draining = false;
        life_handle(&world->life, LIFE_DRAINED);
    } else if (choice % 4 == 2 && world->retiring) {
        world->retiring--;
        life_handle(&world->life, LIFE_RETIRED);
    } else if (choice % 4 == 3 && world->lifted) {
        world->lifted = false;
        life_handle(&world->life, LIFE_PAUSE_OVER);
    }
}

static void disturb(struct world *world, uint64_t *seed)
{
    static const enum life_event events[] = {
        LIFE_CODE_CHANGED, LIFE_PROBES_STALE,    LIFE_PROBES_LOST, LIFE_EXEC,
        LIFE_RING_PRESSED, LIFE_RUNTIME_CHANGED, LIFE_COST_CHANGED};
    uint64_t dice = unit_random(seed) % 200, choice = unit_random(seed);

    if (dice < 110)
        make_progress(world, choice);
    else if (dice < 150)
        life_handle(&world->life, events[choice % (sizeof(events) / sizeof(*events))]);
    else if (dice < 180 && !world->clients[choice % WAITERS].waiting)
        wait_for(world, choice % WAITERS, choice / WAITERS % 3);
    else if (dice < 195 || choice % 4)
        world->ring_end += 8;
    else if (dice < 198)
        world->facts.held = false;
    else if (dice == 198)
        world->facts.forfeit = true;
    else
        world->exited = true;
    if (world->exited)
        life_handle(&world->life, LIFE_EXITED);
}

static void test_every_order_of_events_is_safe_and_ends(void **state)
{
    uint64_t seed = 15, scans = 0;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        struct world world = {0};

        life_init(&world.life);
        wait_for(&world, 0, WAIT_PROBES);
        for (uint64_t left = unit_random(&seed) % 300; left && !world.freed; left--) {
            disturb(&world, &seed);
            /* Several events can come before a session has its turn. */
            if (unit_random(&seed) % 4)
                take_steps(&world, &seed);
        }
        for (unsigned turn = 0; !world.freed; turn++) {
            assert_in_range(turn, 0, 400);
            world.facts.held = false;
            make_progress(&world, turn);
            take_steps(&world, &seed);
        }
        scans += world.scans_begun;
    }
    assert_true(scans > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_detach_is_answered_once_all_probes_are_gone),
        cmocka_unit_test(test_a_write_to_the_runtime_is_undone_unless_the_process_has_ended),
        cmocka_unit_test(test_a_scan_across_an_exec_answers_nobody_and_is_done_again),
        cmocka_unit_test(test_a_failed_scan_leaves_its_needs_to_the_next_but_starts_none),
        cmocka_unit_test(test_a_pause_keeps_no_waiter_but_the_one_that_ends_it),
        cmocka_unit_test(test_figures_wait_for_the_records_in_a_new_ring),
        cmocka_unit_test(test_every_order_of_events_is_safe_and_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
