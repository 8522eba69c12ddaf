#include "fixture.h"

#include "model/calls.h"

#define GENERATION 7
#define TOP 0x7ffe0000

/* Function 0 has no name: it is only followed into. */
enum {
    FUNCTIONS = 3,
    ENTER = CALL_NONE,
    ROLES = CALL_PAIR_END + 1
};

static char *const names[] = {"one", "two"};

static void add_table(struct fixture *fixture, uint32_t generation)
{
    struct call_site sites[FUNCTIONS * ROLES];

    for (size_t i = 0; i < FUNCTIONS * ROLES; i++)
        sites[i] = (struct call_site){.taken = CALL_ALWAYS & ~(1U << CALL_FLAG_ZERO),
                                      .name = i / ROLES,
                                      .role = i % ROLES,
                                      .enters = i % ROLES == ENTER,
                                      .stepped = i % ROLES == CALL_RETURN};
    calls_add_table(fixture->model,
                    &(struct call_table){generation, sites, FUNCTIONS * ROLES, names, 2});
}

/* Each hit comes a microsecond after the last. Returns its time. */
static uint64_t hit_with(struct fixture *fixture, unsigned function, unsigned role, uint64_t depth,
                         uint8_t flags)
{
    struct {
        struct record head;
        uint64_t meters[METERS_OF_OS_THREAD];
        struct call_hit hit;
    } record = {{RECORD_CALL, METERS_OF_OS_THREAD, sizeof(struct call_hit), fixture->losses, 1},
                {[METER_TIME] = fixture->meters[METER_TIME] += 1000},
                {TOP - 16 * depth, GENERATION, function * ROLES + role, flags, 0}};

    if (!fixture->model->calls)
        add_table(fixture, GENERATION);
    assert_true(model_record(fixture->model, &record, sizeof(record)));
    return fixture->meters[METER_TIME];
}

static uint64_t hit(struct fixture *fixture, unsigned function, unsigned role, uint64_t depth)
{
    return hit_with(fixture, function, role, depth, 0);
}

struct program {
    struct fixture *fixture;
    uint64_t seed;
    struct fixture_sums truth;
};

/* One call, with the tail calls that it makes. Returns false if an exception leaves it. */
static bool run(struct program *program, uint64_t depth)
{
    unsigned function = unit_random(&program->seed) % FUNCTIONS;
    uint64_t now_ns = hit(program->fixture, function, ENTER, depth);
    uint64_t windows = function != 0, starts_ns = function ? now_ns : 0;

    for (;;) {
        unsigned choice = unit_random(&program->seed) % 12;

        if (choice < 4 && depth < 6 && (run(program, depth + 1) || choice < 2))
            continue;
        if (choice < 5) {
            program->truth.unclosed += windows;
            return false;
        }
        if (choice == 5) {
            hit_with(program->fixture, function, CALL_LEAVE, depth, CALL_FLAG_ZERO);
        } else if (choice == 6) {
            hit(program->fixture, function, CALL_LOOP, depth);
            hit(program->fixture, function, ENTER, depth);
        } else if (choice < 9) {
            hit(program->fixture, function, CALL_JUMP, depth);
            function = unit_random(&program->seed) % FUNCTIONS;
            now_ns = hit(program->fixture, function, ENTER, depth);
            windows += function != 0;
            starts_ns += function ? now_ns : 0;
        } else {
            now_ns = hit(program->fixture, function, choice == 9 ? CALL_LEAVE : CALL_RETURN, depth);
            program->truth.windows += windows;
            program->truth.points += choice == 9 ? windows : 0;
            program->truth.wall_ns += windows * now_ns - starts_ns;
            return true;
        }
    }
}

static void random_programs_are_measured_exactly(void **state)
{
    struct program program = {*state, 9, {0}};
    struct fixture_sums sums;

    for (int i = 0; i < 5000; i++)
        run(&program, 0);
    hit(program.fixture, 0, ENTER, 0);
    sums = fixture_sum(program.fixture);
    assert_true(program.truth.unclosed > 1000 && program.truth.points > 1000);
    assert_memory_equal(&sums, &program.truth, sizeof(sums));
    assert_int_equal(program.fixture->model->window_count, 0);
}

static void a_loop_of_a_call_that_began_unseen_opens_nothing(void **state)
{
    hit(*state, 1, CALL_LOOP, 0);
    hit(*state, 1, ENTER, 0);
    hit(*state, 1, CALL_RETURN, 0);
    assert_int_equal(fixture_sum(*state).windows, 0);
    assert_int_equal(fixture_sum(*state).unmatched_end, 1);
}

static void no_call_pairs_across_a_loss(void **state)
{
    struct fixture *fixture = *state;

    hit(fixture, 1, ENTER, 0);
    fixture->losses++;
    hit(fixture, 1, CALL_RETURN, 0);
    hit(fixture, 1, ENTER, 0);
    for (int i = 1; i <= CALLS_GENERATIONS; i++)
        add_table(fixture, GENERATION + i);
    hit(fixture, 1, CALL_RETURN, 0);
    assert_int_equal(fixture_sum(fixture).windows, 0);
    assert_int_equal(fixture_sum(fixture).broken, 2);
    assert_int_equal(fixture->model->dropped_markers, 1);
}

static void deep_recursion_keeps_the_innermost_calls(void **state)
{
    const int count = 3 * CALLS_THREAD_MAX;

    for (int depth = 0; depth < count; depth++)
        hit(*state, 1, ENTER, depth);
    for (int depth = count; depth--;)
        hit(*state, 1, CALL_RETURN, depth);
    assert_int_equal(fixture_sum(*state).windows, THREAD_WINDOWS_MAX);
    assert_int_equal(fixture_sum(*state).evicted, count - THREAD_WINDOWS_MAX);
    assert_int_equal(fixture_sum(*state).unclosed + fixture_sum(*state).unmatched_end, 0);
    assert_int_equal(fixture_sum(*state).wall_ns,
                     1000ULL * THREAD_WINDOWS_MAX * THREAD_WINDOWS_MAX);
}

static void a_pair_may_end_at_another_depth(void **state)
{
    hit(*state, 1, CALL_PAIR_START, 2);
    hit(*state, 1, CALL_PAIR_START, 2);
    hit(*state, 2, CALL_PAIR_START, 1);
    hit(*state, 1, CALL_PAIR_END, 5);
    hit(*state, 2, CALL_PAIR_END, 0);
    hit(*state, 1, CALL_PAIR_END, 5);

    struct fixture_sums sums = fixture_sum(*state);

    assert_true(sums.windows == 2 && sums.wall_ns == 4000);
    assert_true(sums.unclosed == 1 && sums.unmatched_end == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(random_programs_are_measured_exactly),
        FIXTURE_TEST(a_loop_of_a_call_that_began_unseen_opens_nothing),
        FIXTURE_TEST(no_call_pairs_across_a_loss),
        FIXTURE_TEST(deep_recursion_keeps_the_innermost_calls),
        FIXTURE_TEST(a_pair_may_end_at_another_depth),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
