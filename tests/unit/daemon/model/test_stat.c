#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "model/stat.h"

#define VALUES_MAX 3000

static struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX], other_buckets[HISTOGRAM_BUCKETS_MAX];

static void add_one(struct stat_summary *stat, uint64_t value)
{
    stat_add_each(stat, &value, 1);
}

static int compare(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

/* Narrow, wide or constant, by the seed. */
static size_t make_values(uint64_t *seed, uint64_t *values)
{
    size_t count = 1 + unit_random(seed) % VALUES_MAX;
    uint64_t base = unit_random(seed) >> (16 + unit_random(seed) % 48);
    unsigned shape = unit_random(seed) % 3;

    for (size_t i = 0; i < count; i++) {
        uint64_t wide = unit_random(seed) >> (16 + unit_random(seed) % 48);

        values[i] = shape == 0 ? base : shape == 1 ? base + wide % 100 : wide;
    }
    return count;
}

static void statistics_match_the_sorted_values(void **state)
{
    static const unsigned per_mille[] = {500, 900, 990, 999};
    static uint64_t values[VALUES_MAX];

    (void)state;
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round, total = 0;
        size_t count = make_values(&seed, values), bucket_count;
        struct stat_summary stat = {0};
        long double offset = 0, squares = 0;

        for (size_t i = 0; i < count; i++) {
            add_one(&stat, values[i]);
            total += values[i];
        }
        qsort(values, count, sizeof(*values), compare);
        for (size_t i = 0; i < count; i++)
            offset += (long double)(values[i] - values[0]) / count;
        for (size_t i = 0; i < count; i++)
            squares += powl((long double)(values[i] - values[0]) - offset, 2) / count;

        assert_int_equal(stat.count, count);
        assert_int_equal(stat.total, total);
        assert_int_equal(stat.min, values[0]);
        assert_int_equal(stat.max, values[count - 1]);
        assert_true(fabsl(stat_stddev(&stat) - sqrtl(squares)) <= 1e-9 * sqrtl(squares) + 1e-6);
        bucket_count = stat_buckets(&stat, buckets);
        for (size_t i = 0; i < 4; i++) {
            double truth = values[(size_t)ceill(count * per_mille[i] / 1000.0L) - 1];
            double given =
                histogram_value_at(buckets, bucket_count, histogram_rank(stat.count, per_mille[i]),
                                   stat.min, stat.max);

            assert_true(fabs(given - truth) <= truth / 100);
        }
        stat_clear(&stat);
    }
}

static void merging_equals_adding(void **state)
{
    static uint64_t values[VALUES_MAX];

    (void)state;
    for (uint64_t round = 0; round < 200; round++) {
        struct stat_summary whole = {0}, merged = {0};
        uint64_t seed = round;
        size_t bucket_count;

        for (int part = 0; part < 3; part++) {
            struct stat_summary one = {0};
            size_t count = make_values(&seed, values) * (unit_random(&seed) % 4 != 0);

            for (size_t i = 0; i < count; i++) {
                add_one(&one, values[i]);
                add_one(&whole, values[i]);
            }
            stat_merge(&merged, &one);
            stat_clear(&one);
        }
        assert_int_equal(merged.count, whole.count);
        assert_int_equal(merged.total, whole.total);
        assert_int_equal(merged.min, whole.min);
        assert_int_equal(merged.max, whole.max);
        assert_true(merged.squares == whole.squares);
        bucket_count = stat_buckets(&whole, buckets);
        assert_int_equal(stat_buckets(&merged, other_buckets), bucket_count);
        assert_memory_equal(buckets, other_buckets, bucket_count * sizeof(*buckets));
        stat_clear(&whole);
        stat_clear(&merged);
    }
}

static void every_bucket_fits(void **state)
{
    struct stat_summary stat = {0};

    (void)state;
    for (unsigned shift = 0; shift <= 57; shift++) {
        for (uint64_t step = 0; step < 128; step++)
            add_one(&stat, step << shift);
    }
    assert_int_equal(stat_buckets(&stat, buckets), HISTOGRAM_BUCKETS_MAX);
    assert_true(stat_bytes(&stat) <= 34 * 1024);
    stat_clear(&stat);
}

static void counts_outgrow_their_digits(void **state)
{
    struct stat_summary stat = {0};

    (void)state;
    for (uint64_t value = 0; value < 100; value++)
        add_one(&stat, value);
    for (int i = 0; i < 200000; i++)
        add_one(&stat, 77);
    assert_int_equal(stat_buckets(&stat, buckets), 100);
    for (uint64_t value = 0; value < 100; value++)
        assert_int_equal(buckets[value].count, value == 77 ? 200001 : 1);
    stat_clear(&stat);
}

/* The range widens to both sides while counts of up to 44 bits come, as from the history. */
static void large_counts_stay_exact_as_the_range_widens(void **state)
{
    static uint64_t expected[HISTOGRAM_BUCKETS_MAX];
    struct stat_summary stat = {0}, copy = {0};
    size_t count, in_use = 0;
    uint64_t seed = 1;

    (void)state;
    for (uint32_t reach = 1; reach < HISTOGRAM_BUCKETS_MAX / 2; reach++) {
        uint32_t number = HISTOGRAM_BUCKETS_MAX / 2 - reach + unit_random(&seed) % (2 * reach);
        struct histogram_bucket bucket = {
            histogram_bucket_middle(number),
            1 + (unit_random(&seed) >> (20 + unit_random(&seed) % 44))};
        struct stat_summary moments = {
            .count = bucket.count, .min = bucket.value, .max = bucket.value};

        stat_merge_buckets(&stat, &moments, &bucket, 1);
        in_use += !expected[number];
        expected[number] += bucket.count;
    }
    stat_merge(&copy, &stat);
    count = stat_buckets(&copy, buckets);
    assert_int_equal(count, in_use);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(buckets[i].count, expected[histogram_bucket_number(buckets[i].value)]);
    assert_true(stat_bytes(&stat) <= 30 * 1024);
    stat_clear(&stat);
    stat_clear(&copy);
}

static void adding_each_equals_adding_one_by_one(void **state)
{
    enum {
        STATS = 64
    };

    (void)state;
    for (uint64_t round = 0; round < 50; round++) {
        struct stat_summary each[STATS] = {0}, single[STATS] = {0};
        uint64_t seed = round, values[STATS];
        size_t bytes = 0;

        for (uint64_t left = 1 + round * round; left; left--) {
            uint64_t which = unit_random(&seed) << 32 ^ unit_random(&seed);

            /* From always zero to never, and from constant to wide. */
            for (unsigned i = 0; i < STATS; i++) {
                values[i] =
                    unit_random(&seed) % 3 < i % 4 ? 5 + unit_random(&seed) % (1 << i / 8 * 4) : 0;
                if (which >> i & 1)
                    add_one(&single[i], values[i]);
            }
            bytes += stat_add_each(each, values, which);
        }
        for (unsigned i = 0; i < STATS; i++) {
            size_t count = stat_buckets(&single[i], buckets);

            assert_memory_equal(&each[i], &single[i], offsetof(struct stat_summary, cells));
            assert_int_equal(stat_buckets(&each[i], other_buckets), count);
            assert_memory_equal(buckets, other_buckets, count * sizeof(*buckets));
            bytes -= stat_bytes(&each[i]);
            stat_clear(&each[i]);
            stat_clear(&single[i]);
        }
        assert_int_equal(bytes, 0);
    }
}

static void a_busy_histogram_takes_a_byte_for_each_bucket_of_its_range(void **state)
{
    struct stat_summary stat = {0};

    (void)state;
    for (uint64_t value = 1000; value < 4000000; value += value / 1000)
        add_one(&stat, value);
    assert_true(stat_bytes(&stat) <= stat_buckets(&stat, buckets) + 128);
    stat_clear(&stat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_match_the_sorted_values),
        cmocka_unit_test(merging_equals_adding),
        cmocka_unit_test(every_bucket_fits),
        cmocka_unit_test(counts_outgrow_their_digits),
        cmocka_unit_test(large_counts_stay_exact_as_the_range_widens),
        cmocka_unit_test(adding_each_equals_adding_one_by_one),
        cmocka_unit_test(a_busy_histogram_takes_a_byte_for_each_bucket_of_its_range),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
