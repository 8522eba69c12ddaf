#include "unit.h"

#include <stdio.h>

#include "stacks/mappings.h"

#define ADDRESS 0x1800

static struct mappings mappings;

static int clear(void **state)
{
    (void)state;
    mappings_clear(&mappings);
    return 0;
}

static void list(unsigned inode, uint64_t from_ns, uint64_t until_ns)
{
    char maps[64];

    snprintf(maps, sizeof(maps), "1000-2000 r-xp 0 8:1 %u /lib\n", inode);
    mappings_list(&mappings, maps, (struct period){from_ns, until_ns});
}

static void add(unsigned inode, uint64_t time_ns)
{
    mappings_add(&mappings, &(struct mapping){0x1000, 0x2000, .inode = inode, .path = ""}, time_ns);
}

/* 0 if it is not known. */
static ino_t inode_at(uint64_t time_ns)
{
    const struct known_mapping *found = mappings_find(&mappings, ADDRESS, time_ns);

    return found ? found->mapping.inode : 0;
}

static void a_listing_holds_back_to_the_last_new_mapping_and_no_further(void **state)
{
    (void)state;
    list(2, 100, 110);
    mappings.recorded.until_ns = 200;
    assert_int_equal(inode_at(10), 2);
    add(2, 50);
    assert_int_equal(inode_at(10), 0);
    assert_int_equal(inode_at(60), 2);
    assert_int_equal(inode_at(201), 0);
}

static void a_listing_is_unused_until_the_record_has_passed_it(void **state)
{
    (void)state;
    list(1, 10, 20);
    list(2, 100, 110);
    mappings.recorded.until_ns = 90;
    assert_int_equal(inode_at(80), 1);
    assert_int_equal(inode_at(0), 2);
}

/* The file at each time is known here. Listings take time, and some of the record is lost. */
static void no_history_gives_a_wrong_file(void **state)
{
    enum {
        STEP_NS = 40,
        STEPS = 2000
    };
    static unsigned truth[STEP_NS * STEPS + 1] = {1};
    uint64_t seed = 5, known = 0;

    (void)state;
    for (uint64_t start_ns = 1; start_ns < STEP_NS * STEPS; start_ns += STEP_NS) {
        uint64_t end_ns = start_ns + STEP_NS - 1, rarity = 1 << unit_random(&seed) % 9;
        bool loses = unit_random(&seed) % 10 == 0;

        for (uint64_t ns = start_ns; ns <= end_ns; ns++) {
            truth[ns] = truth[ns - 1] + (unit_random(&seed) % rarity == 0);
            if (truth[ns] != truth[ns - 1] && !(loses && ns >= start_ns + 20))
                add(truth[ns], ns);
        }
        if (loses)
            mappings_add_gap(&mappings, (struct period){start_ns + 20, end_ns});
        list(truth[start_ns + 5 + unit_random(&seed) % 5], start_ns + 5, start_ns + 9);
        mappings.recorded.until_ns = end_ns;
        for (uint64_t ns = start_ns; ns <= end_ns; ns++) {
            assert_true(inode_at(ns) == 0 || inode_at(ns) == truth[ns]);
            known += inode_at(ns) != 0;
        }
        assert_in_range(mappings.count, 1, (MAPPINGS_LISTINGS_KEPT + 1) * STEP_NS);
    }
    assert_true(known > 0.9 * STEP_NS * STEPS);
}

static void what_is_past_the_limits_is_a_gap(void **state)
{
    (void)state;
    mappings.recorded.until_ns = UINT64_MAX;
    for (unsigned i = 1; i <= MAPPINGS_ADDED_MAX + 2 * MAPPINGS_GAPS_MAX; i++)
        add(i, 10ULL * i);
    assert_int_equal(inode_at(10ULL * MAPPINGS_ADDED_MAX + 5), MAPPINGS_ADDED_MAX);
    for (unsigned i = 1; i <= 2 * MAPPINGS_GAPS_MAX; i++)
        assert_int_equal(inode_at(10ULL * (MAPPINGS_ADDED_MAX + i) + 5), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_listing_holds_back_to_the_last_new_mapping_and_no_further,
                                  clear),
        cmocka_unit_test_teardown(a_listing_is_unused_until_the_record_has_passed_it, clear),
        cmocka_unit_test_teardown(no_history_gives_a_wrong_file, clear),
        cmocka_unit_test_teardown(what_is_past_the_limits_is_a_gap, clear),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
