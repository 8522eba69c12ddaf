#include "unit.h"

#include <stdio.h>

#include "model/figures.h"

static void add(struct figures *figures, unsigned slot, uint64_t value)
{
    figures_reserve(figures, slot + 1);
    stat_add_each(&figures->stats[slot], &value, 1);
}

static unsigned slot_of(const struct legend *legend, const char *name, bool corrected)
{
    const struct legend_entry *entry = legend_find(legend, name, corrected);

    assert_non_null(entry);
    return entry->slot;
}

static void processes_that_count_other_events_are_matched_by_name(void **state)
{
    static const char *const events[][2] = {{"cycles", "instructions"}, {"branches", "cycles"}};
    struct legend legend = {0};
    struct figures sum = {0};

    (void)state;
    for (size_t process = 0; process < 2; process++) {
        struct figures figures = {.sums[TAG_WINDOWS] = 1};
        struct legend own = {0};

        for (unsigned i = 0; i < 2; i++) {
            legend_add(&own, events[process][i], "count", false, METRIC_COUNTERS + i);
            add(&figures, METRIC_COUNTERS + i, 100 + i);
            figures_add_uncounted(&figures, METRIC_COUNTERS + i, 7 * i);
        }
        legend_add(&own, "unavailable", "count", false, METRIC_NONE);
        figures_merge(&sum, &legend, &figures, &own);
        figures_clear(&figures);
        legend_clear(&own);
    }
    assert_int_equal(sum.sums[TAG_WINDOWS], 2);
    assert_int_equal(legend.count, 3);
    assert_int_equal(figures_stat(&sum, slot_of(&legend, "cycles", false))->total, 201);
    assert_int_equal(figures_uncounted_ns(&sum, slot_of(&legend, "cycles", false)), 7);
    assert_int_equal(figures_stat(&sum, slot_of(&legend, "branches", false))->total, 100);
    assert_int_equal(figures_uncounted_ns(&sum, slot_of(&legend, "branches", false)), 0);
    figures_clear(&sum);
    legend_clear(&legend);
}

static void totals_only_keeps_no_histogram(void **state)
{
    struct figures figures = {0}, sum = {0}, copy = {0};
    struct legend own = {0}, legend = {0};

    (void)state;
    legend_add(&own, "gc_ns", "ns", false, METRIC_GC)->totals_only = true;
    add(&figures, METRIC_GC, 10);
    add(&figures, METRIC_GC, 5000);
    figures_merge(&sum, &legend, &figures, &own);
    figures_merge(&copy, NULL, &sum, NULL);
    figures_merge(&copy, &legend, &figures, &own);
    assert_int_equal(figures_stat(&copy, 0)->count, 4);
    assert_int_equal(figures_stat(&copy, 0)->total, 10020);
    assert_int_equal(figures_bytes(&copy), sizeof(struct stat_summary));
    figures_clear(&figures);
    figures_clear(&sum);
    figures_clear(&copy);
    legend_clear(&own);
    legend_clear(&legend);
}

static void a_full_legend_keeps_its_names_and_takes_no_more(void **state)
{
    struct legend legend = {0};
    char name[16];

    (void)state;
    for (unsigned i = 0; i < LEGEND_MAX; i++) {
        snprintf(name, sizeof(name), "e%u", i / 2);
        assert_int_equal(legend_intern(&legend, name, "count", i % 2)->slot, i);
    }
    assert_null(legend_intern(&legend, "another", "count", false));
    assert_int_equal(legend_intern(&legend, "e1", "count", true)->slot, 3);
    legend_clear(&legend);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_that_count_other_events_are_matched_by_name),
        cmocka_unit_test(totals_only_keeps_no_histogram),
        cmocka_unit_test(a_full_legend_keeps_its_names_and_takes_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
