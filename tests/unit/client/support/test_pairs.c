#include "client/sample.h"

#include "render/render.h"
#include "support/pairs.h"
#include "support/reader.h"

static void both_forms_have_the_same_pairs(void **state)
{
    static const char list[] = "[[0,1],[120,30],[4000000000000,999999999999999999]]";
    const char *rest = list;
    json_t *forms[] = {pairs_take(&rest), sample_json(list)};

    (void)state;
    assert_string_equal(rest, "");
    assert_string_equal(pairs_text(forms[0]), list);
    assert_null(pairs_text(forms[1]));
    assert_null(json_dumps(forms[0], JSON_ENCODE_ANY));
    for (size_t i = 0; i < 2; i++) {
        struct pairs pairs = pairs_start(forms[i]);

        assert_true(pairs_next(&pairs) && pairs.value == 0 && pairs.count == 1);
        assert_true(pairs_next(&pairs) && pairs.value == 120 && pairs.count == 30);
        assert_true(pairs_next(&pairs) && pairs.count == 999999999999999999);
        assert_true(!pairs_next(&pairs) && !pairs_next(&pairs) && pairs.value == 4e12);
        json_decref(forms[i]);
    }
}

static void an_ordinary_string_has_no_pairs(void **state)
{
    json_t *string = json_string("[[1,2]]");
    struct pairs pairs = pairs_start(string);

    (void)state;
    assert_false(pairs_next(&pairs));
    json_decref(string);
}

static char *rendered(const char *reply, const struct unwanted *unwanted, const struct view *view,
                      enum render_format format)
{
    json_t *report = reader_parse(reply, unwanted);
    const json_t *stats = rows_stats(sample_window(report, 0), "wall_ns");
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    assert_int_equal(!pairs_text(json_object_get(stats, "histogram")), !unwanted);
    render_windows(out, report, view, format);
    fclose(out);
    json_decref(report);
    return text;
}

static void every_view_shows_both_forms_alike(void **state)
{
    json_t *report = sample_report(1);
    uint64_t seed = 3;
    char *reply;

    (void)state;
    for (int id = 0; id < 2 * ROWS_FOLD_THREADS; id++) {
        json_t *row = sample_row(report, id % 4 ? "many" : "few", id, id % 3 ? "a" : "b", id);
        json_int_t values[30];

        for (size_t i = 0; i < 30; i++)
            values[i] = (json_int_t)(unit_random(&seed) % (i % 10 ? 20 : 100000));
        json_object_set_new(field_object(row, "metrics"), "wall_ns", sample_stats(values, 30));
        json_object_set_new(field_object(row, "corrected"), "wall_ns", sample_stats(values, 20));
    }
    reply = json_dumps(report, JSON_COMPACT);
    for (int bits = 0; bits < 3 * 16; bits++) {
        struct view view = {.by = bits / 16,
                            .fold = bits & 1,
                            .detail = bits & 2,
                            .corrected = bits & 4,
                            .histogram = true};
        enum render_format format = bits & 8 ? RENDER_JSON : RENDER_TABLE;
        char *of_text = rendered(reply, reader_histograms, &view, format);
        char *of_arrays = rendered(reply, NULL, &view, format);

        assert_string_equal(of_text, of_arrays);
        free(of_text);
        free(of_arrays);
    }
    free(reply);
    json_decref(report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_forms_have_the_same_pairs),
        cmocka_unit_test(an_ordinary_string_has_no_pairs),
        cmocka_unit_test(every_view_shows_both_forms_alike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
