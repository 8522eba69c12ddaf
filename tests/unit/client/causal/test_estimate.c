/* The estimator and the choice of experiments, on simulated programs whose gains are known. */
#include <math.h>
#include <stdlib.h>

#include "causal/choice.h"
#include "unit.h"

#define TRIALS_MAX 240

struct program {
    int candidates;
    double most[CANDIDATES_MAX];  /* a gain follows the speed-up until it reaches this */
    double noise[CANDIDATES_MAX]; /* beside that of every trial */
    double common_noise;
    double drift; /* of the cost, from one trial to the next */
};

struct run {
    struct trial trials[TRIALS_MAX];
    struct estimate estimate;
};

static double normal(unsigned short seed[3])
{
    double radius = sqrt(-2 * log(1 - erand48(seed)));

    return radius * cos(2 * M_PI * erand48(seed));
}

static double true_gain(const struct program *program, int candidate, int level)
{
    return fmin(level_speedup(level), program->most[candidate]);
}

static void simulate(struct run *run, const struct program *program, size_t count, int number)
{
    uint64_t state = number, bits = unit_random(&state);
    unsigned short seed[3] = {bits, bits >> 16, bits >> 32};

    for (size_t i = 0; i < count; i++) {
        struct trial trial = choice_next(run->trials, i, (1U << program->candidates) - 1, seed);
        double share = 1 + program->common_noise * normal(seed);

        if (trial.candidate != BASELINE)
            share += program->noise[trial.candidate] * normal(seed) -
                     true_gain(program, trial.candidate, trial.level);
        trial.cost = 1e6 * pow(1 + program->drift, (double)i) * share;
        run->trials[i] = trial;
    }
    estimate_gains(&run->estimate, run->trials, count);
}

static unsigned trials_of(const struct run *run, int candidate)
{
    unsigned trials = 0;

    for (int level = 0; level < LEVELS; level++)
        trials += run->estimate.gains[candidate][level].trials;
    return trials;
}

static void test_a_gain_is_against_the_baselines_on_both_sides(void **state)
{
    const struct trial trials[] = {{BASELINE, .cost = 90},
                                   {0, 1, .cost = 75},
                                   {1, 3, .cost = 110},
                                   {BASELINE, .cost = 110},
                                   {0, 1, .cost = 55}};
    struct estimate estimate;

    (void)state;
    estimate_gains(&estimate, trials, 5);
    assert_int_equal(estimate.gains[0][1].trials, 2);
    assert_float_equal(estimate.gains[0][1].mean, (0.25 + 0.5) / 2, 1e-6);
    assert_float_equal(estimate.gains[1][3].mean, -0.1, 1e-6);
    assert_float_equal(estimate.baseline_cost, 100, 1e-6);
    assert_false(estimate_has_curve(&estimate, 0));
}

static void test_a_score_fills_in_missing_levels(void **state)
{
    struct estimate estimate = {0};

    (void)state;
    for (int level = 0; level < LEVELS; level++)
        estimate.gains[0][level] = (struct gain){1, level_speedup(level), 0, 0.1};
    estimate.gains[1][3] = estimate.gains[0][3];
    estimate.gains[2][1] = estimate.gains[0][1];
    assert_float_equal(estimate_score(&estimate, 0).mean, 0.625, 1e-6);
    assert_float_equal(estimate_score(&estimate, 1).mean, 0.625, 1e-6);
    assert_float_equal(estimate_score(&estimate, 2).mean, (0.25 + 0.5 + 0.5 + 0.5) / 4, 1e-6);
    assert_float_equal(estimate_score(&estimate, 0).margin, 0.05, 1e-6);
}

static void test_a_drift_is_no_gain(void **state)
{
    const struct program program = {2, .most = {0.25, 0}, .drift = 0.005};
    struct run run;

    (void)state;
    simulate(&run, &program, 121, 1);
    for (int cell = 0; cell < 2 * LEVELS; cell++)
        assert_float_equal(run.estimate.gains[cell / LEVELS][cell % LEVELS].mean,
                           true_gain(&program, cell / LEVELS, cell % LEVELS), 0.004);
}

static void test_intervals_hold_the_truth_about_as_often_as_they_say(void **state)
{
    const struct program program = {3, .most = {0.5, 0.25, 0}, .common_noise = 0.04};
    const size_t counts[] = {16, 40, 120};

    (void)state;
    for (size_t i = 0; i < 3; i++) {
        double held = 0, cells = 0;
        struct run run;

        for (int number = 0; number < 100; number++) {
            simulate(&run, &program, counts[i], number);
            for (int cell = 0; cell < 3 * LEVELS; cell++) {
                const struct gain *gain = &run.estimate.gains[cell / LEVELS][cell % LEVELS];
                double error = gain->mean - true_gain(&program, cell / LEVELS, cell % LEVELS);

                cells += gain->trials > 0;
                held += gain->trials && fabs(error) <= gain->margin;
            }
        }
        assert_in_range(lround(1000 * held / cells), 925, 990);
    }
}

static void test_the_ranking_is_right_amid_noise(void **state)
{
    const struct program program = {4, .most = {0.1, 0.5, 0, 0.25}, .common_noise = 0.05};
    struct run run;

    (void)state;
    for (int number = 0; number < 30; number++) {
        simulate(&run, &program, 120, number);
        assert_true(estimate_score(&run.estimate, 1).mean > estimate_score(&run.estimate, 3).mean);
        assert_true(estimate_score(&run.estimate, 3).mean > estimate_score(&run.estimate, 0).mean);
        assert_true(estimate_score(&run.estimate, 0).mean > estimate_score(&run.estimate, 2).mean);
    }
}

static void test_trials_go_where_the_answer_is_least_certain(void **state)
{
    const struct program program = {3, {0.25, 0.25, 0}, {0.08, 0, 0}, .common_noise = 0.01};
    unsigned noisy = 0, steady = 0, useless = 0;
    struct run run;

    (void)state;
    for (int number = 0; number < 10; number++) {
        simulate(&run, &program, TRIALS_MAX, number);
        noisy += trials_of(&run, 0);
        steady += trials_of(&run, 1);
        useless += trials_of(&run, 2);
    }
    assert_true(noisy > 1.5 * steady);
    assert_true(steady > 1.2 * useless);
}

static void test_baselines_are_interleaved_and_each_candidate_is_tried_first(void **state)
{
    const struct program program = {CANDIDATES_MAX, .common_noise = 0.01};
    int firsts = 0;
    struct run run;

    (void)state;
    for (int number = 0; number < 20; number++) {
        simulate(&run, &program, 24, number);
        for (int i = 0; i < 24; i++)
            assert_int_equal(run.trials[i].candidate == BASELINE, i % 3 == 0);
        for (int candidate = 0; candidate < CANDIDATES_MAX; candidate++)
            assert_int_equal(run.estimate.gains[candidate][LEVELS - 1].trials, 1);
        firsts |= 1 << run.trials[1].candidate;
    }
    assert_true(__builtin_popcount(firsts) > 5);
}

static void test_a_refused_candidate_is_never_chosen(void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    struct trial trials[60];

    (void)state;
    for (size_t i = 0; i < 60; i++) {
        trials[i] = choice_next(trials, i, 1 << 2, seed);
        trials[i].cost = 1;
        assert_int_equal(trials[i].candidate, i % 3 ? 2 : BASELINE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_gain_is_against_the_baselines_on_both_sides),
        cmocka_unit_test(test_a_score_fills_in_missing_levels),
        cmocka_unit_test(test_a_drift_is_no_gain),
        cmocka_unit_test(test_intervals_hold_the_truth_about_as_often_as_they_say),
        cmocka_unit_test(test_the_ranking_is_right_amid_noise),
        cmocka_unit_test(test_trials_go_where_the_answer_is_least_certain),
        cmocka_unit_test(test_baselines_are_interleaved_and_each_candidate_is_tried_first),
        cmocka_unit_test(test_a_refused_candidate_is_never_chosen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
