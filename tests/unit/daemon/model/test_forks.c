#include "forking.h"

#include "model/forks.h"
#include "model/jobs.h"

#define assert_row(tag, windows, cpu_ns, forks)                                                    \
    do {                                                                                           \
        assert_int_equal(sum(*state, tag, METRIC_CPU_WITH_FORKS).count, windows);                  \
        assert_int_equal(sum(*state, tag, METRIC_CPU_WITH_FORKS).total, cpu_ns);                   \
        assert_int_equal(sum(*state, tag, METRIC_FORKS).total, forks);                             \
    } while (0)

static void a_thread_is_billed_up_to_the_close(void **state)
{
    mark(*state, 1, "START a");
    work(*state, 1, 1);
    spawn(*state, 1, 2);
    spawn(*state, 2, 3);
    work(*state, 3, 20);
    end(*state, 3);
    send_progress(*state, 2, true, 0);
    now_ns += 300;
    mark(*state, 1, "END a");
    work(*state, 2, 4000);
    end(*state, 2);
    assert_row("a", 1, 321, 2);
    assert_int_equal(sum(*state, "a", METRIC_CPU).total, 1);
    assert_int_equal(((struct fixture *)*state)->tally->cpu_in_windows_ns, 321);
}

static void a_part_counts_only_where_it_outlives_the_whole(void **state)
{
    mark(*state, 1, "START a");
    for (uint64_t id = 2; id <= 3; id++) {
        spawn(*state, 1, id);
        mark(*state, id, "START a");
        work(*state, id, 10);
    }
    mark(*state, 2, "END a");
    mark(*state, 1, "END a");
    assert_row("a", 1, 20, 2);
    work(*state, 3, 5);
    mark(*state, 3, "END a");
    assert_row("a", 2, 25, 2);
    assert_int_equal(sum(*state, "a", METRIC_WALL).total, 25);
    assert_int_equal(sum(*state, "a", METRIC_BLOCKED).count, 1);
}

static void a_worker_serves_the_handle_of_its_job(void **state)
{
    mark(*state, 1, "START pool");
    spawn(*state, 1, 2);
    mark(*state, 3, "START a");
    job(*state, 3, JOB_OFFER, 77);
    for (int i = 0; i < 3; i++) {
        work(*state, 2, 1);
        job(*state, 2, JOB_BEGIN, 77);
        work(*state, 2, 100);
        job(*state, 2, JOB_END, 77);
    }
    send_progress(*state, 2, false, 3);
    waited(*state, 3, 2, 300);
    /* The sender may run its job itself. */
    job(*state, 3, JOB_BEGIN, 77);
    work(*state, 3, 10);
    job(*state, 3, JOB_END, 77);
    mark(*state, 3, "END a");
    mark(*state, 3, "START a");
    job(*state, 2, JOB_BEGIN, 77);
    work(*state, 2, 5000);
    job(*state, 2, JOB_END, 77);
    mark(*state, 3, "END a");
    mark(*state, 1, "END pool");
    assert_row("a", 2, 310, 1);
    assert_row("pool", 1, 3, 1);
    assert_int_equal(sum(*state, "a", METRIC_BLOCKED_FORKS).total, 300);
}

static void a_thread_that_takes_anothers_place_is_the_same_fork(void **state)
{
    uint64_t fork[FORK_VALUES] = {now_ns, THREAD_HASKELL, 50, THREAD_OS};
    uint64_t call[FORK_VALUES] = {now_ns, THREAD_OS, 2, THREAD_HASKELL, true};
    uint64_t back[FORK_VALUES] = {now_ns + 100, THREAD_HASKELL, 50, THREAD_OS, true, 100};
    uint64_t usage[USAGE_MAX] = {[USAGE_TIME] = now_ns + 103, [USAGE_CPU] = 103};

    mark(*state, 1, "START a");
    fixture_record(*state, RECORD_FORK, 1, fork, FORK_VALUES, "");
    fixture_record(*state, RECORD_FORK, 50, call, FORK_VALUES, "");
    used_ns[2] = 0;
    work(*state, 2, 100);
    fixture_record(*state, RECORD_FORK, 2, back, FORK_VALUES, "");
    end(*state, 2);
    fixture_record(*state, RECORD_THREAD_END, 50, usage, USAGE_MAX, "");
    now_ns += 3;
    mark(*state, 1, "END a");
    assert_row("a", 1, 103, 1);
    assert_int_equal(sum(*state, "a", METRIC_ALLOC_WITH_FORKS).total, 100);
}

static void a_loss_or_a_limit_leaves_no_figure(void **state)
{
    struct fixture *fixture = *state;
    char text[32];

    mark(fixture, 1, "START lost");
    fixture->meters[METER_LOST_FORKS]++;
    mark(fixture, 1, "END lost");

    mark(fixture, 1, "START flood");
    for (uint64_t handle = 1; handle <= JOB_OFFERS_MAX + 1; handle++)
        job(fixture, 1, JOB_OFFER, handle);
    job(fixture, 3, JOB_BEGIN, 1);
    mark(fixture, 1, "END flood");
    mark(fixture, 1, "START stale");
    job(fixture, 3, JOB_BEGIN, 1);
    mark(fixture, 1, "END stale");
    assert_row("stale", 1, 0, 0);

    for (int i = 0; i < 2 * (THREAD_SERVED_MAX + 1); i++) {
        int depth = i <= THREAD_SERVED_MAX ? i : 2 * THREAD_SERVED_MAX + 1 - i;

        snprintf(text, sizeof(text), "%s:%d", i <= THREAD_SERVED_MAX ? "START" : "END", depth);
        mark(fixture, 1, text);
        if (i == THREAD_SERVED_MAX) {
            spawn(fixture, 1, 2);
            work(fixture, 2, 10);
        }
    }
    snprintf(text, sizeof(text), "%d", THREAD_SERVED_MAX);
    assert_row("lost", 0, 0, 0);
    assert_row("flood", 0, 0, 0);
    assert_row(text, 0, 0, 0);
    assert_row("0", 1, 10, 1);
    assert_int_equal(sum(fixture, "lost", METRIC_CPU).count, 1);
    assert_int_equal(fixture->tally->forks_unknown, 3);
}

static void a_part_of_a_window_that_is_not_measured_counts_whole(void **state)
{
    mark(*state, 1, "START 7 a");
    spawn(*state, 1, 2);
    mark(*state, 2, "START a");
    work(*state, 2, 10);
    mark(*state, 3, "END 7 a");
    work(*state, 2, 5);
    mark(*state, 2, "END a");
    assert_row("a", 1, 15, 0);
    assert_int_equal(sum(*state, "a", METRIC_WALL).count, 2);
}

static void many_forks_leave_the_costliest_and_the_last(void **state)
{
    struct fixture *fixture = *state;
    const struct slow_fork *forks;
    struct slow_list list;

    mark(fixture, 1, "START a");
    for (uint64_t i = 1; i <= 50000; i++) {
        uint64_t id = i * THREADS + 2;

        spawn(fixture, 1, id);
        if (i == 500)
            mark(fixture, id, "START query");
        work(fixture, id, i == 500 ? 1001 : 1);
        if (i == 500)
            mark(fixture, id, "END query");
        end(fixture, id);
    }
    assert_int_equal(fixture->model->worker_count, 0);
    mark(fixture, 1, "END a");
    assert_row("a", 1, 51000, 50000);
    slow_list(&fixture->tally->slow, fixture_row(fixture, "a")->key.tag, 0, UINT64_MAX, &list);
    forks = slow_forks(list.windows[0]);
    assert_int_equal(list.windows[0]->fork_count, SLOW_FORKS_MAX);
    assert_int_equal(forks[0].cpu_ns, 1001);
    assert_string_equal(forks[0].children.tags[0].tag->text, "query");
    assert_true(forks[SLOW_FORKS_MAX - 1].last);
    assert_int_equal(forks[SLOW_FORKS_MAX - 1].thread.id, 50000ULL * THREADS + 2);
}

static void a_deep_chain_is_billed_once(void **state)
{
    const uint64_t depth = 10000;

    mark(*state, 1, "START a");
    for (uint64_t id = 2; id < depth + 2; id++) {
        spawn(*state, id - 1, id);
        mark(*state, id, "START link");
        work(*state, id, 3);
    }
    for (uint64_t id = depth + 1; id >= 2; id--) {
        mark(*state, id, "END link");
        end(*state, id);
    }
    mark(*state, 1, "END a");
    assert_row("a", 1, 3 * depth, depth);
    assert_row("link", 1, 3 * depth, depth - 1);
    assert_int_equal(((struct fixture *)*state)->tally->cpu_in_windows_ns, 3 * depth);
}

#define SLOTS 8
#define TAGS 3
#define WINDOWS 64

/* The definition, with a bit for each window. */
struct world {
    struct {
        uint64_t id, own, inherited;
    } threads[SLOTS];
    uint64_t of_tag[TAGS], last_id;
    uint64_t row_ns[TAGS], in_windows_ns, all_ns;
};

static void toggle(struct fixture *fixture, struct world *world, size_t slot, unsigned window)
{
    uint64_t bit = 1ULL << window;
    char text[32];

    snprintf(text, sizeof(text), "%s %u %c", world->threads[slot].own & bit ? "END" : "START",
             window, 'a' + window % TAGS);
    mark(fixture, world->threads[slot].id, text);
    world->threads[slot].own ^= bit;
    world->of_tag[window % TAGS] ^= bit;
    for (size_t i = 0; i < SLOTS; i++)
        world->threads[i].inherited &= ~bit;
}

static void end_slot(struct fixture *fixture, struct world *world, size_t slot)
{
    while (world->threads[slot].own)
        toggle(fixture, world, slot, __builtin_ctzll(world->threads[slot].own));
    end(fixture, world->threads[slot].id);
}

static void step(struct fixture *fixture, struct world *world, uint64_t *seed)
{
    size_t slot = unit_random(seed) % SLOTS, other = unit_random(seed) % SLOTS;
    uint64_t own = world->threads[slot].own, inherited = world->threads[slot].inherited;
    uint64_t choice = unit_random(seed) % 10, ns = 1 + unit_random(seed) % 100;
    unsigned window = unit_random(seed) % WINDOWS;

    if (choice < 2 && !(world->of_tag[window % TAGS] >> window & 1)) {
        toggle(fixture, world, slot, window);
    } else if (choice < 4 && own) {
        toggle(fixture, world, slot, __builtin_ctzll(own));
    } else if (choice == 4 && other != slot) {
        end_slot(fixture, world, other);
        world->threads[other].id = ++world->last_id * THREADS + other;
        world->threads[other].inherited = own | world->threads[slot].inherited;
        spawn(fixture, world->threads[slot].id, world->threads[other].id);
    } else {
        work(fixture, world->threads[slot].id, ns);
        world->all_ns += ns;
        world->in_windows_ns += own | inherited ? ns : 0;
        for (size_t tag = 0; tag < TAGS; tag++)
            world->row_ns[tag] += inherited & world->of_tag[tag]
                                      ? ns
                                      : ns * __builtin_popcountll(own & world->of_tag[tag]);
    }
}

static void begin_world(struct world *world)
{
    *world = (struct world){0};
    for (size_t slot = 0; slot < SLOTS; slot++)
        world->threads[slot].id = ++world->last_id * THREADS + slot;
}

static void rows_hold_each_piece_of_work_once(void **state)
{
    struct fixture *fixture = *state;
    struct world world;
    uint64_t seed = 16;

    begin_world(&world);
    for (int i = 0; i < 50000; i++)
        step(fixture, &world, &seed);
    for (size_t slot = 0; slot < SLOTS; slot++)
        end_slot(fixture, &world, slot);
    assert_int_equal(fixture->tally->forks_unknown, 0);
    for (size_t tag = 0; tag < TAGS; tag++) {
        const char name[] = {(char)('a' + tag), 0};

        assert_int_equal(sum(fixture, name, METRIC_CPU_WITH_FORKS).total, world.row_ns[tag]);
        assert_int_equal(sum(fixture, name, METRIC_ALLOC_WITH_FORKS).total, world.row_ns[tag]);
    }
    assert_int_equal(fixture->tally->cpu_in_windows_ns, world.in_windows_ns);
    assert_int_equal(fixture->model->worker_count, 0);
}

static void jobs_losses_and_pauses_bill_nothing_twice(void **state)
{
    struct fixture *fixture = *state;
    struct world world;
    uint64_t seed = 17;

    begin_world(&world);
    for (int i = 0; i < 50000; i++) {
        uint64_t id = world.threads[unit_random(&seed) % SLOTS].id;
        uint64_t choice = unit_random(&seed) % 1000;
        char text[32];

        step(fixture, &world, &seed);
        snprintf(text, sizeof(text), "END %d %c", i % WINDOWS, 'a' + i % WINDOWS % TAGS);
        if (choice < 300)
            job(fixture, id, choice % 3, unit_random(&seed) % 6);
        else if (choice < 400)
            send_progress(fixture, id, false, world.threads[choice % SLOTS].id);
        else if (choice < 450)
            mark(fixture, id, text);
        else if (choice < 460)
            end(fixture, id);
        else if (choice == 460)
            model_pause(fixture->model);
        else if (choice < 465)
            pairing_break(fixture->model, fixture->model->threads);
    }
    model_end_program(fixture->model);
    assert_in_range(fixture->tally->cpu_in_windows_ns, 1, world.all_ns);
    for (const char *const *tag = (const char *const[]){"a", "b", "c", NULL}; *tag; tag++)
        assert_true(sum(fixture, *tag, METRIC_CPU_WITH_FORKS).total <=
                    sum(fixture, *tag, METRIC_CPU).total + world.all_ns);
    assert_int_equal(fixture->model->worker_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_thread_is_billed_up_to_the_close),
        FIXTURE_TEST(a_part_counts_only_where_it_outlives_the_whole),
        FIXTURE_TEST(a_worker_serves_the_handle_of_its_job),
        FIXTURE_TEST(a_thread_that_takes_anothers_place_is_the_same_fork),
        FIXTURE_TEST(a_loss_or_a_limit_leaves_no_figure),
        FIXTURE_TEST(a_part_of_a_window_that_is_not_measured_counts_whole),
        FIXTURE_TEST(many_forks_leave_the_costliest_and_the_last),
        FIXTURE_TEST(a_deep_chain_is_billed_once),
        FIXTURE_TEST(rows_hold_each_piece_of_work_once),
        FIXTURE_TEST(jobs_losses_and_pauses_bill_nothing_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
