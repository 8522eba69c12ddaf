/* A route that got faster by failing must not pass for a better one. */
#include "client/sample.h"

#include "compare/compare.h"

#define REQUESTS 1000

static void add_run(struct side *side, json_int_t wall_ns, const char *statuses, int hung_up)
{
    json_t *report = sample_keep(sample_report(1)), *row = sample_row(report, "GET /", 1, NULL, 1);
    json_int_t values[REQUESTS];

    for (size_t i = 0; i < REQUESTS; i++)
        values[i] = wall_ns + (json_int_t)i;
    json_object_set_new(row, "count", json_integer(REQUESTS));
    json_object_set_new(row, "metrics",
                        json_pack("{s:o}", "wall_ns", sample_stats(values, REQUESTS)));
    json_object_set_new(row, "statuses", sample_json(statuses));
    json_object_set_new(
        report, "tags",
        json_pack("[{s:s,s:i,s:i}]", "tag", "GET /", "unclosed", hung_up, "hung_up", hung_up));
    assert_int_equal(side_add(side, "run", sample_decode(sample_region(), report)), 0);
}

static int verdict_of(const struct comparison *result, const char *metric)
{
    list_each(finding, &result->changes)
        if (strcmp(finding->metric, metric) == 0)
            return finding->verdict;
    return -1;
}

static void a_faster_route_is_better_only_with_the_same_answers(void **state)
{
    static const struct {
        const char *old, *new;
        int hung_up, wall, failures;
        enum outcome outcome;
    } cases[] = {
        {"{'200':1000}", "{'2xx':1000}", 0, VERDICT_BETTER, -1, OUTCOME_PASS},
        {"{'200':1000}", "{'200':999,'500':1}", 3, VERDICT_BETTER, VERDICT_UNCLEAR, OUTCOME_PASS},
        {"{'200':1000}", "{'500':1000}", 0, VERDICT_UNLIKE, VERDICT_WORSE, OUTCOME_REGRESSION},
        {"{'200':1000}", "{'200':970,'503':30}", 0, VERDICT_UNLIKE, VERDICT_WORSE,
         OUTCOME_REGRESSION},
        {"{'200':1000}", "{'401':1000}", 0, VERDICT_UNLIKE, -1, OUTCOME_UNDECIDED},
        {"{'200':1000}", "{'200':500,'302':500}", 0, VERDICT_UNLIKE, -1, OUTCOME_UNDECIDED},
        {"{'200':1000}", "{'200':1000}", 400, VERDICT_UNLIKE, -1, OUTCOME_UNDECIDED},
        {"{'200':980,'500':20}", "{'200':1000}", 0, VERDICT_BETTER, VERDICT_BETTER, OUTCOME_PASS},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases) * 2; i++) {
        struct gate gate = {.stat = i % 2 ? STAT_P50 : STAT_MEAN, .threshold = 0.05};
        struct side old = {0}, new = {0};
        const struct comparison *result;

        add_run(&old, 9000000, cases[i / 2].old, 0);
        add_run(&new, 1000000, cases[i / 2].new, cases[i / 2].hung_up);
        result = compare_sides(&old.region, &old, &new, &gate);
        assert_int_equal(verdict_of(result, "wall_ns"), cases[i / 2].wall);
        assert_int_equal(verdict_of(result, "5xx"), cases[i / 2].failures);
        assert_int_equal(result->outcome, cases[i / 2].outcome);
        region_free(&old.region);
        region_free(&new.region);
    }
}

static void one_run_of_failures_among_several_is_no_pass(void **state)
{
    struct side old = {0}, new = {0};

    (void)state;
    for (int run = 0; run < 5; run++) {
        add_run(&old, 9000000, "{'200':1000}", 0);
        add_run(&new, run ? 9000000 : 1000, run ? "{'200':1000}" : "{'500':1000}", 0);
    }
    assert_int_not_equal(
        compare_sides(&old.region, &old, &new, &(struct gate){.stat = STAT_MEAN, .threshold = 0.05})
            ->outcome,
        OUTCOME_PASS);
    region_free(&old.region);
    region_free(&new.region);
}

static void a_saved_report_with_impossible_statuses_is_refused(void **state)
{
    static const char *const cases[][2] = {{"{'<b>':1}", "neither a status nor a class"},
                                           {"{'099':1}", "neither a status nor a class"},
                                           {"{'200':1,'5xx':1}", "more responses than"},
                                           {"{'200':0.5}", "statuses.200 is not a count"}};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        json_t *report = sample_keep(sample_report(1));
        const char *problem;

        json_object_set_new(sample_row(report, "GET /", 1, NULL, 5), "statuses",
                            sample_json(cases[i][0]));
        assert_null(report_decode_saved(sample_region(), report, &problem));
        assert_non_null(strstr(problem, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faster_route_is_better_only_with_the_same_answers),
        cmocka_unit_test(one_run_of_failures_among_several_is_no_pass),
        cmocka_unit_test(a_saved_report_with_impossible_statuses_is_refused)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
