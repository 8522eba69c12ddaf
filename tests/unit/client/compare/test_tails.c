#include "client/sample.h"

#include "compare/tails.h"

static void student_agrees_with_closed_forms_and_tables(void **state)
{
    (void)state;
    for (int power = 1; power < 9; power++) {
        double tail = pow(10, -power), two = (1 - 2 * tail) / sqrt(2 * tail * (1 - tail));

        assert_near(tails_student(tail, 1) * tan(M_PI * tail), 1, 1e-5);
        assert_near(tails_student(tail, 2) / two, 1, 1e-5);
        assert_near(erfc(tails_student(tail, 1e12) / M_SQRT2) / 2 / tail, 1, 0.01);
    }
    assert_near(tails_student(0.025, 4), 2.776, 0.001);
    assert_near(tails_student(0.005, 30), 2.750, 0.001);
}

/* The chance that fewer than `rank` of `count` samples lie below the quantile, term by term. */
static double chance_of_fewer(double rank, double count, double quantile)
{
    double sum = 0;

    for (long k = 0; k < (long)rank; k++)
        sum += exp(lgamma(count + 1) - lgamma((double)k + 1) - lgamma(count - (double)k + 1) +
                   (double)k * log(quantile) + (count - (double)k) * log1p(-quantile));
    return sum;
}

static void ranks_are_the_closest_that_keep_the_tail(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 100; round++) {
        double count = (double)(1 + unit_random(&seed) % 3000), quantile = round % 2 ? 0.5 : 0.99;
        double tail = 0.025 / (double)(1 + unit_random(&seed) % 50);
        double low = tails_low_rank(tail, count, quantile);
        double high = tails_high_rank(tail, count, quantile);

        assert_true(chance_of_fewer(low, count, quantile) <= tail);
        assert_true(chance_of_fewer(low + 1, count, quantile) > tail);
        assert_true(1 - chance_of_fewer(high, count, quantile) <= tail);
        assert_true(1 - chance_of_fewer(high - 1, count, quantile) > tail);
    }
    assert_near(chance_of_fewer(tails_low_rank(0.025, 1e5, 0.5), 1e5, 0.5), 0.0245, 0.0005);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(student_agrees_with_closed_forms_and_tables),
        cmocka_unit_test(ranks_are_the_closest_that_keep_the_tail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
