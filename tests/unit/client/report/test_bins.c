#include "client/sample.h"

#include "report/bins.h"

#define WINDOWS 200

static json_int_t bucket_middle(json_int_t value)
{
    int shift = value < 128 ? 0 : 63 - __builtin_clzll(value) - 6;

    return (value >> shift << shift) + (1LL << shift) / 2;
}

static void each_bin_counts_the_windows_between_its_edges(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 300; round++) {
        json_int_t values[WINDOWS], middles[WINDOWS], base = round % 3 ? 1LL << round % 40 : 0;
        size_t wanted = 2 + unit_random(&seed) % (BINS_MAX - 1);
        struct bins bins;
        json_t *stats;

        for (size_t i = 0; i < WINDOWS; i++) {
            values[i] = base + (json_int_t)(unit_random(&seed) % (1ULL << i % (1 + round % 37)));
            middles[i] = bucket_middle(values[i]);
        }
        stats = sample_stats(middles, WINDOWS);
        qsort(values, WINDOWS, sizeof(*values), sample_compare);
        json_object_set_new(stats, "min", json_integer(values[0]));
        json_object_set_new(stats, "max", json_integer(values[WINDOWS - 1]));
        bins_make(&bins, sample_decode_stats(stats), wanted);
        assert_in_range(bins.size, 1, wanted);
        assert_int_equal(bins.count, WINDOWS);
        assert_true(bins.items[0].low == values[0]);
        assert_true(bins.items[bins.size - 1].high == values[WINDOWS - 1]);
        for (size_t b = 0; b < bins.size; b++) {
            json_int_t count = 0;

            for (size_t i = 0; i < WINDOWS; i++)
                count += values[i] >= bins.items[b].low && values[i] <= bins.items[b].high;
            assert_int_equal(bins.items[b].count, count);
        }
        assert_in_range(values[197], bins.items[bins_find(&bins, 990)].low,
                        bins.items[bins_find(&bins, 990)].high);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bin_counts_the_windows_between_its_edges),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
