#include "client/sample.h"

#include "render/render.h"
#include "render/units.h"
#include "support/text.h"

/* Consumes the report. The caller frees. */
static char *rendered(json_t *report, const struct view *view, enum render_format format)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    render_windows(out, sample_decode(sample_region(), report), view, format);
    fclose(out);
    json_decref(report);
    return text;
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

static void units_have_three_digits(void **state)
{
    (void)state;
    assert_string_equal(units_time(0).text, "0");
    assert_string_equal(units_time(999).text, "999ns");
    assert_string_equal(units_time(999600).text, "1.00ms");
    assert_string_equal(units_time(12.34e9).text, "12.3s");
    assert_string_equal(units_time(1800e9).text, "30min");
    assert_string_equal(units_time(2.5 * 3600e9).text, "2.50h");
    assert_string_equal(units_bytes(1536).text, "1.50KiB");
    assert_string_equal(units_count(0.001).text, "<0.01");
    assert_string_equal(units_count(2.5e9).text, "2.50G");
    assert_string_equal(units_exact(-123456789).text, "-123,456,789");
    assert_string_equal(units_share(0.99999).text, ">99.9%");
    assert_string_equal(units_share(1e-9).text, "<0.1%");
    assert_string_equal(units_share(1).text, "100%");
    assert_string_equal(units_overhead(0.25).text, "25.0%");
    assert_string_equal(units_overhead(0.657).text, ">50%");
    assert_string_equal(units_time(NAN).text, "-");
    assert_string_equal(units_share(NAN).text, "-");
}

static void random_name(char *name, size_t size, uint64_t *seed)
{
    static const char *const pieces[] = {"a", " ", "\u6f22", "e\u0301", "\x1b[2J", "\U0001F600"};
    char *end = name;

    *end = '\0';
    for (uint64_t left = unit_random(seed) % (size / 5); left > 0; left--)
        end = stpcpy(end, pieces[unit_random(seed) % 6]);
}

static json_t *random_report(uint64_t *seed)
{
    json_t *report = sample_report(1);
    uint64_t counters = unit_random(seed) % 12;
    char tag[400], label[200], counter[100];

    for (int id = 0; id < 4; id++) {
        json_t *row;

        random_name(tag, sizeof(tag), seed);
        random_name(label, sizeof(label), seed);
        row = sample_row(report, tag, 4000000 + id, label, (json_int_t)(unit_random(seed) >> 20));
        json_object_set_new(row, "count", json_integer((json_int_t)(unit_random(seed) >> 24)));
        for (uint64_t i = 0; i < counters; i++) {
            snprintf(counter, sizeof(counter), "c%0*d", (int)i * 8, 0);
            sample_metric(report, row, counter, 123456789);
        }
        json_array_append_new(field_array(report, "notes"), json_string(tag));
        json_array_append_new(field_array(report, "points"),
                              json_pack("{s:s,s:i}", "tag", tag, "count", 1));
    }
    return report;
}

static void every_table_fits_and_holds_no_escape(void **state)
{
    const struct view views[] = {
        {0}, {.detail = true}, {.others = true}, {.metrics = "wall,cpu,blocked,c0,c00000000"}};
    uint64_t seed = 2;

    (void)state;
    for (int round = 0; round < 200; round++) {
        char *text = rendered(random_report(&seed), &views[round % 4], RENDER_TABLE);

        assert_null(strchr(text, '\x1b'));
        for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
            assert_in_range(text_width(line), 1, TEXT_COLUMNS);
        free(text);
    }
}

static void columns_line_up_under_wide_characters(void **state)
{
    json_t *report = sample_report(1);
    char *text;

    (void)state;
    sample_row(report, "\u6f22\u5b57", 1, "main", 3000000);
    sample_row(report, "abcde", 22, NULL, 1500);
    text = rendered(report, &(struct view){.metrics = "cpu"}, RENDER_TABLE);
    assert_holds(text, "                      ---------------- cpu -----------------\n"
                       "tag    thread  count   total    mean     p50     p99     max\n"
                       "\u6f22\u5b57   1 main      1  3.00ms  3.00ms  3.00ms  3.00ms  3.00ms\n"
                       "abcde  22          1  1.50us  1.50us  1.50us  1.50us  1.50us\n");
    free(text);
}

static void what_qualifies_the_figures_is_said(void **state)
{
    json_t *report = sample_report(1), *row = sample_row(report, "a", 1, NULL, 100);
    char *text;

    (void)state;
    json_object_set_new(sample_metric(report, row, "cycles", 2000), "counted_share",
                        json_real(0.25));
    sample_metric(report, row, "instructions", 3000);
    json_object_update_new(
        report, sample_json("{'coverage': 0.5, 'anomalies': {'lost': 3}, 'marker_cost_ns': 900,"
                            " 'process': {'cpu_ns': 400, 'cpu_in_windows_ns': 100},"
                            " 'tags': [{'tag': 'b', 'unclosed': 2, 'open': 0}],"
                            " 'unavailable': {'x': 'no PMU', 'y': 'other', 'z': 'no PMU'}}"));
    text = rendered(report, &(struct view){0}, RENDER_TABLE);
    assert_holds(text, "~2.00k         3.00k  1.50\n");
    assert_holds(text, "counted for 25.0% of the CPU time");
    assert_holds(text, "Coverage is 50.0%");
    assert_holds(text, "3 markers were lost");
    assert_holds(text, "A marker costs 900ns");
    assert_holds(text, "Outside every window: at most 75.0% of 400ns CPU time");
    assert_holds(text, "tag  unclosed\nb           2\n");
    assert_holds(text, "Unavailable: x, z (no PMU).");
    free(text);
}

static void csv_leaves_an_unknown_share_of_the_probes_empty(void **state)
{
    json_t *report = sample_report(1);
    char *text;

    (void)state;
    json_object_set_new(sample_row(report, "a", 1, NULL, 10), "probes",
                        sample_json("{'wall_ns': 10}"));
    text = rendered(report, &(struct view){0}, RENDER_CSV);
    assert_holds(text, "probe_wall_share,ratio,,,,,0.5,");
    assert_holds(text, "probe_cpu_share,ratio,,,,,,");
    free(text);
}

static void csv_and_json_keep_text_as_text(void **state)
{
    json_t *report = sample_report(1);
    char *text;

    (void)state;
    sample_row(report, "=1+\"2\",\n", 5, " @x\xc2\x9b", 10);
    text = rendered(json_incref(report), &(struct view){.metrics = "cpu"}, RENDER_CSV);
    assert_holds(text, "\n1,\"'=1+\"\"2\"\",\\n\",os,5,' @x\\u009b,1,cpu_ns,ns,1,10,10,10,10,0,10,"
                       "10,10,10,,\n");
    free(text);
    text = rendered(report, &(struct view){0}, RENDER_JSON);
    assert_holds(text, "\" @x\\u009B\"");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units_have_three_digits),
        cmocka_unit_test(every_table_fits_and_holds_no_escape),
        cmocka_unit_test(columns_line_up_under_wide_characters),
        cmocka_unit_test(what_qualifies_the_figures_is_said),
        cmocka_unit_test(csv_leaves_an_unknown_share_of_the_probes_empty),
        cmocka_unit_test(csv_and_json_keep_text_as_text),
    };

    text_setup();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
