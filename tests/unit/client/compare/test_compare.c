/* Whole comparisons of seeded samples. TRIALS in the environment sets how many, and has the rates
 * printed. */
#include "client/sample.h"

#include "compare/compare.h"

#define MAX_WINDOWS 20000

enum distribution {
    STEADY,
    LOGNORMAL,
    PARETO,
    SPIKY
};

struct scenario {
    const char *name;
    enum distribution shape;
    enum stat_id stat;
    int old_windows, new_windows, runs;
    double drift; /* the standard deviation of a run's speed */
    int tags, trials;
    bool catches;
};

static const struct scenario scenarios[] = {
    {"steady", STEADY, STAT_MEAN, 30, 30, 1, 0, 10, 200, true},
    {"lognormal", LOGNORMAL, STAT_MEAN, 2000, 2000, 1, 0, 3, 40, true},
    {"lognormal, few old", LOGNORMAL, STAT_MEAN, 15, 300, 1, 0, 5, 100, false},
    {"Pareto", PARETO, STAT_MEAN, 2000, 2000, 1, 0, 3, 40, true},
    {"spiky, few old", SPIKY, STAT_MEAN, 20, 500, 1, 0, 3, 100, false},
    {"spiky, few new", SPIKY, STAT_MEAN, 500, 20, 1, 0, 3, 100, false},
    {"spiky", SPIKY, STAT_P50, 100, 100, 1, 0, 3, 40, true},
    {"Pareto", PARETO, STAT_P50, 300, 300, 1, 0, 3, 40, true},
    {"steady", STEADY, STAT_P99, 1000, 1000, 1, 0, 2, 20, true},
    {"spiky", SPIKY, STAT_P99, 1000, 1000, 1, 0, 2, 20, false},
    {"steady, 5 runs", STEADY, STAT_MEAN, 50, 50, 5, 0.03, 3, 100, true},
    {"steady, 2 runs", STEADY, STAT_MEAN, 50, 50, 2, 0.2, 3, 200, false},
};

static double uniform(uint64_t *seed)
{
    return ((double)(unit_random(seed) >> 11) + 0.5) / 0x1p53;
}

static double normal(uint64_t *seed)
{
    double radius = sqrt(-2 * log(uniform(seed)));

    return radius * cos(2 * M_PI * uniform(seed));
}

static double draw(enum distribution shape, uint64_t *seed)
{
    double value = shape == PARETO ? pow(uniform(seed), -1 / 2.5)
                                   : exp(normal(seed) * (shape == LOGNORMAL ? 1 : 0.1));

    return 1e6 * (shape == SPIKY && uniform(seed) < 0.01 ? 50 * value : value);
}

/* As perfd records it: the top seven bits, and then half a step. */
static json_int_t bucket_middle(double value)
{
    int shift = 63 - __builtin_clzll((uint64_t)value) - 6;

    return ((json_int_t)value >> shift << shift) + (1LL << (shift - 1));
}

static json_t *draw_stats(const struct scenario *scenario, int count, double factor, uint64_t *seed)
{
    static json_int_t values[MAX_WINDOWS];
    double total = 0, squares = 0;

    for (int i = 0; i < count; i++) {
        double value = factor * draw(scenario->shape, seed);

        values[i] = bucket_middle(value);
        total += value;
        squares += value * value;
    }
    if (scenario->stat != STAT_MEAN)
        return sample_stats(values, count);
    return json_pack("{s:i,s:f,s:f,s:f}", "count", count, "total", total, "mean", total / count,
                     "stddev", sqrt(squares / count - pow(total / count, 2)));
}

/* Each tag has two independent metrics, one gated and one not. Only the first tag's is slowed. */
static void draw_side(struct side *side, const struct scenario *scenario, int windows,
                      double slowdown, uint64_t *seed)
{
    *side = (struct side){0};
    for (int run = 0; run < scenario->runs; run++) {
        struct region region = {0};
        json_t *report = sample_json("{'units': {'wall_ns': 'ns', 'runqueue_ns': 'ns'}}");

        for (int tag = 0; tag < scenario->tags; tag++) {
            double factor = exp(scenario->drift * normal(seed)) * (tag == 0 ? slowdown : 1);
            json_t *wall = draw_stats(scenario, windows, factor, seed);

            json_array_append_new(field_array(report, "windows"),
                                  json_pack("{s:o,s:i,s:{s:o,s:o}}", "tag", json_sprintf("%d", tag),
                                            "count", windows, "metrics", "wall_ns", wall,
                                            "runqueue_ns", draw_stats(scenario, windows, 1, seed)));
        }
        assert_int_equal(side_add(side, "run", sample_decode(&region, report)), 0);
        region_free(&region);
        json_decref(report);
    }
}

/* It lasts until the next call. */
static const struct comparison *draw_result(const struct scenario *scenario, double slowdown,
                                            double threshold, uint64_t *seed)
{
    static struct side old, new;
    const struct comparison *result;

    region_free(&old.region);
    region_free(&new.region);
    draw_side(&old, scenario, scenario->old_windows, 1, seed);
    draw_side(&new, scenario, scenario->new_windows, slowdown, seed);
    result = compare_sides(&old.region, &old, &new,
                           &(struct gate){.stat = scenario->stat, .threshold = threshold});
    assert_int_equal(result->failures.count, 0);
    return result;
}

static int trials_of(const struct scenario *scenario)
{
    const char *trials = getenv("TRIALS");

    return trials ? (int)strtol(trials, NULL, 10) : scenario->trials;
}

static void print_rate(const struct scenario *scenario, const char *what, int count, int trials)
{
    if (getenv("TRIALS"))
        print_message("%s, %s: %s %.1f%%\n", scenario->name, stats_names[scenario->stat], what,
                      100.0 * count / trials);
}

/* With no threshold to help, and counting any figure that is called worse or better. */
static void equal_distributions_raise_few_alarms(void **state)
{
    int all_alarms = 0, all_trials = 0;

    (void)state;
    for (size_t s = 0; s < sizeof(scenarios) / sizeof(*scenarios); s++) {
        int trials = trials_of(&scenarios[s]), alarms = 0, failures = 0;
        uint64_t seed = s;

        for (int trial = 0; trial < trials; trial++) {
            const struct comparison *result = draw_result(&scenarios[s], 1, 0, &seed);

            alarms +=
                list_any(found, &result->changes, found->change.low > 1 || found->change.high < 1);
            failures += result->outcome != OUTCOME_PASS;
        }
        print_rate(&scenarios[s], "any alarm", alarms, trials);
        print_rate(&scenarios[s], "exit 3", failures, trials);
        assert_true(failures <= 0.05 * trials);
        all_alarms += alarms;
        all_trials += trials;
    }
    assert_true(all_alarms <= 0.05 * all_trials);
}

static void a_fifth_more_is_caught_and_lies_in_the_interval(void **state)
{
    (void)state;
    for (size_t s = 0; s < sizeof(scenarios) / sizeof(*scenarios); s++) {
        int trials = getenv("TRIALS") ? trials_of(&scenarios[s]) : 10, caught = 0, covered = 0;
        uint64_t seed = 100 + s;

        if (!scenarios[s].catches && !getenv("TRIALS"))
            continue;
        for (int trial = 0; trial < trials; trial++) {
            const struct comparison *result = draw_result(&scenarios[s], 1.2, 0.05, &seed);
            const struct finding *first = result->changes.items[0];

            caught += first->verdict == VERDICT_WORSE && result->outcome == OUTCOME_REGRESSION;
            covered += first->change.low <= 1.2 && first->change.high >= 1.2;
        }
        print_rate(&scenarios[s], "caught", caught, trials);
        print_rate(&scenarios[s], "covered", covered, trials);
        assert_true(covered >= 0.9 * trials);
        assert_true(!scenarios[s].catches || caught >= 0.9 * trials);
    }
}

static struct change estimate(const char *old, const char *new, enum stat_id stat)
{
    return change_estimate(sample_decode_parts(sample_json(old)),
                           sample_decode_parts(sample_json(new)), stat, 0.05);
}

#define CONSTANT(value, total)                                                                     \
    "{'count': 100, 'total': " #total ", 'mean': " #value ", 'stddev': 0, 'min': " #value          \
    ", 'max': " #value ", 'p50': " #value ", 'histogram': [[" #value ", 100]]}"

static void constants_and_zeroes_are_exact(void **state)
{
    (void)state;
    for (enum stat_id stat = STAT_MEAN; stat <= STAT_P50; stat += STAT_P50 - STAT_MEAN) {
        const char *zero = "[" CONSTANT(0, 0) "," CONSTANT(0, 0) "]";
        const char *some = "[" CONSTANT(1000, 100000) "]";
        struct change change = estimate(zero, zero, stat);

        assert_true(change.low == 1 && change.high == 1);
        change = estimate(zero, some, stat);
        assert_true(isinf(change.low) && isinf(change.high));
        change = estimate(some, zero, stat);
        assert_true(change.low == 0 && change.high == 0);
        change = estimate(some, "[" CONSTANT(1001, 100100) "]", stat);
        assert_near(change.low, 1.001, 1e-9);
        assert_near(change.high, 1.001, 1e-9);
    }
}

static void neighbouring_buckets_prove_nothing(void **state)
{
    struct change change = estimate(
        "[{'count': 100, 'total': 103900, 'mean': 1039, 'stddev': 1, 'min': 1024, 'max': 1039,"
        " 'p50': 1032, 'histogram': [[1032, 100]]}]",
        "[{'count': 100, 'total': 104000, 'mean': 1040, 'stddev': 1, 'min': 1040, 'max': 1055,"
        " 'p50': 1048, 'histogram': [[1048, 100]]}]",
        STAT_P50);

    (void)state;
    assert_true(change.low <= 1040.0 / 1039 && change.high >= 1055.0 / 1024);
}

/* Against an old side with no spread: 2.262 is Student's 97.5% point at 9 degrees of freedom. */
static void the_interval_of_a_mean_is_students(void **state)
{
    struct change change =
        estimate("[" CONSTANT(1000, 100000) "]",
                 "[{'count': 10, 'total': 12000, 'mean': 1200, 'stddev': 30}]", STAT_MEAN);

    (void)state;
    assert_near(change.low, (1200 - 2.262 * 30 / 3) / 1000, 1e-5);
    assert_near(change.high, (1200 + 2.262 * 30 / 3) / 1000, 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_distributions_raise_few_alarms),
        cmocka_unit_test(a_fifth_more_is_caught_and_lies_in_the_interval),
        cmocka_unit_test(constants_and_zeroes_are_exact),
        cmocka_unit_test(neighbouring_buckets_prove_nothing),
        cmocka_unit_test(the_interval_of_a_mean_is_students),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
