#include "unit.h"

#include "history/packing.h"

static uint8_t packed[PACKED_BYTES_MAX];

static void add_one(struct stat_summary *stat, uint64_t value)
{
    stat_add_each(stat, &value, 1);
}

static void assert_same(const struct stat_summary *one, const struct stat_summary *other)
{
    static struct histogram_bucket left[HISTOGRAM_BUCKETS_MAX], right[HISTOGRAM_BUCKETS_MAX];
    size_t count = stat_buckets(one, left);

    assert_true(one->count == other->count && one->total == other->total &&
                one->min == other->min && one->max == other->max && one->squares == other->squares);
    assert_int_equal(stat_buckets(other, right), count);
    assert_memory_equal(left, right, count * sizeof(*left));
}

static void packed_parts_add_up_to_the_whole(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 200; round++) {
        struct stat_summary whole = {0}, sum = {0};

        for (int parts = 1 + round % 4; parts; parts--) {
            uint64_t base = unit_random(&seed) % 3 * 1000, bits = unit_random(&seed) % 50;
            struct stat_summary part = {0};

            for (uint64_t left = 1 + unit_random(&seed) % 500; left; left--) {
                uint64_t value = base + (unit_random(&seed) >> 14 >> (50 - bits) >> left % 9);

                add_one(&part, value);
                add_one(&whole, value);
            }
            assert_true(packing_merge(&sum, part, packed, packing_pack(&part, packed)));
            stat_clear(&part);
        }
        assert_same(&whole, &sum);
        stat_clear(&whole);
        stat_clear(&sum);
    }
}

/* The example of docs/history.md. */
static void the_bytes_are_those_of_version_1(void **state)
{
    static const uint8_t expected[] = {0x80, 0x89, 0x7a, 0x00, 0x01, 0xbc, 0x02, 0x02};
    struct stat_summary stat = {0};

    (void)state;
    add_one(&stat, 0);
    add_one(&stat, 1000);
    add_one(&stat, 1000);
    assert_int_equal(packing_pack(&stat, packed), sizeof(expected));
    assert_memory_equal(packed, expected, sizeof(expected));
    stat_clear(&stat);
}

static void spoilt_bytes_are_refused_or_still_add_up(void **state)
{
    static struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    struct stat_summary stat = {0}, sum = {0};
    uint64_t seed = 2;
    size_t bytes;

    (void)state;
    for (int i = 0; i < 100; i++)
        add_one(&stat, unit_random(&seed) >> (20 + i % 40));
    bytes = packing_pack(&stat, packed);
    for (size_t cut = 0; cut < bytes; cut++)
        assert_false(packing_merge(&sum, stat, packed, cut));
    for (int round = 0; round < 5000; round++) {
        uint64_t left = stat.count;

        packing_pack(&stat, packed);
        packed[unit_random(&seed) % bytes] = (uint8_t)unit_random(&seed);
        if (packing_merge(&sum, stat, packed, bytes)) {
            for (size_t i = stat_buckets(&sum, buckets); i; i--)
                left -= buckets[i - 1].count;
            assert_int_equal(left, 0);
        } else {
            assert_int_equal(sum.count, 0);
        }
        stat_clear(&sum);
    }
    stat_clear(&stat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_parts_add_up_to_the_whole),
        cmocka_unit_test(the_bytes_are_those_of_version_1),
        cmocka_unit_test(spoilt_bytes_are_refused_or_still_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
