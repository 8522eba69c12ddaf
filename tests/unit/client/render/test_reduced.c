/* Rows of which only some windows had all the probes. */
#include "client/sample.h"

#include "render/parts.h"
#include "report/rows.h"

/* Of four windows, the first had every probe. `cpu` is the statistics of the CPU time. */
static struct report *report_with(const char *cpu)
{
    const char *row =
        region_format(sample_region(),
                      "{'tag': 'a', 'count': 4, 'reduced': {'count': 3, 'wakeups': 3}, 'metrics': {"
                      " 'wall_ns': {'count': 4, 'total': 9000, 'mean': 2250}, 'cpu_ns': %s,"
                      " 'runqueue_ns': {'count': 1, 'total': 100, 'mean': 100},"
                      " 'blocked_ns': {'count': 1, 'total': 600, 'mean': 600},"
                      " 'probe_ns': {'count': 1, 'total': 50, 'mean': 50}},"
                      " 'corrected': {'wall_ns': {'count': 1, 'total': 950}}}",
                      cpu);

    return sample_decode(
        sample_region(),
        sample_keep(sample_json(region_format(sample_region(),
                                              "{'units': {'cpu_ns': 'ns', 'blocked_ns': 'ns'},"
                                              " 'windows': [%s, %s]}",
                                              row, row))));
}

#define ESTIMATE                                                                                   \
    "{'count': 4, 'total': 800, 'mean': 200, 'estimated': true, 'samples': 5,"                     \
    " 'measured': {'count': 1, 'total': 300, 'mean': 300, 'min': 300, 'max': 300, 'stddev': 0,"    \
    " 'histogram': [[300, 1]]}}"

static void the_split_is_of_the_windows_with_all_parts(void **state)
{
    static const char *const kinds[] = {ESTIMATE, "{'count': 4, 'total': 8000}"};

    (void)state;
    for (size_t i = 0; i < 2; i++) {
        struct row *row = report_with(kinds[i])->windows.items[0];

        assert_near(rows_part_ns(row, "cpu_ns"), 300, 0);
        assert_near(rows_split_wall_ns(row), 1000, 0);
        row->count = number_whole(11);
        assert_true(isnan(rows_split_wall_ns(row)));
        row->count = number_whole(4);
        row->corrected.count = 0;
        assert_int_equal(isnan(rows_split_wall_ns(row)) != 0, i);
    }
}

static void merged_rows_keep_estimates_apart(void **state)
{
    struct report *report = report_with(ESTIMATE);
    const struct row *row = rows_group(sample_region(), &report->windows, ROWS_BY_TAG).items[0];
    const struct stats *cpu = row_stats(row, "cpu_ns");

    (void)state;
    assert_int_equal(number_or_zero(row->reduced.count), 6);
    assert_int_equal(number_or_zero(cpu->samples), 10);
    assert_int_equal(number_or_zero(cpu->measured.of[STAT_TOTAL]), 600);
    assert_int_equal(number_or_zero(cpu->measured.of[STAT_P50]), 300);
    assert_string_equal(columns_figure(report, row, "cpu_ns", STAT_MEAN).text, "~200ns");
    assert_string_equal(columns_figure(report, row, "cpu_ns", STAT_P50).text, "-");
    assert_string_equal(columns_figure(report, row, "blocked_ns", STAT_MEAN).text, "~600ns");
    assert_string_equal(columns_figure(report, row, "blocked_ns", STAT_TOTAL).text, ">1.20us");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_split_is_of_the_windows_with_all_parts),
        cmocka_unit_test(merged_rows_keep_estimates_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
