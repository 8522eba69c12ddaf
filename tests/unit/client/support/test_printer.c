#include "client/sample.h"

#include "support/printer.h"
#include "support/reader.h"

static char *printed(const json_t *value)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    printer_print(out, value);
    fclose(out);
    return text;
}

/* Consumes both. */
static void assert_prints_as(json_t *value, json_t *expected)
{
    char *ours = printed(value);
    char *theirs = json_dumps(expected, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY |
                                            JSON_REAL_PRECISION(15));

    assert_string_equal(ours, theirs);
    free(ours);
    free(theirs);
    json_decref(value);
    json_decref(expected);
}

static void assert_prints_as_jansson(json_t *value)
{
    assert_prints_as(value, json_incref(value));
}

static void every_kind_of_value_prints_as_in_jansson(void **state)
{
    json_t *object = json_object();

    (void)state;
    assert_prints_as_jansson(sample_json(
        "{'z': [0, 7, -1, 9223372036854775807, -9223372036854775808, true, false, null, [], {}],"
        " '': {'\\u00e9\\n': '\\ud83d\\ude00', 'histogram': '[[1,2]]', 'a': '\\u00ff[[1,2]]'},"
        " 'reals': [0.0, -0.0, -1.5, 1.0, 0.1, 1e-4, 9.9e-5, 1e14, 99999999999999.9, 1e15, 1e300,"
        " 9.999999999999999, 9.99999999999999, 999999999999999.9, 5e-324]}"));
    for (char letter = 0; letter < 127; letter++)
        json_object_setn_new(object, (char[]){'k', letter}, 2,
                             json_stringn((char[]){letter, letter + 1}, 2));
    assert_prints_as_jansson(object);
}

static void reals_print_as_in_jansson(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        uint64_t digits = unit_random(&seed) % (uint64_t)pow(10, 1 + round % 17);
        double real = (double)digits / pow(10, (double)(unit_random(&seed) % 20));

        assert_prints_as_jansson(json_pack("[fff]", real, nextafter(real, 0), real * M_PI));
    }
}

static void values_may_be_longer_than_the_buffer(void **state)
{
    json_t *list = json_array();

    (void)state;
    for (int size = 1; size < 300000; size *= 3)
        json_array_append_new(list, json_sprintf("%*d", size, size));
    for (int i = 0; i < 50000; i++)
        json_array_append_new(list, i % 2 ? json_integer(i) : json_array());
    assert_prints_as_jansson(list);
}

static void a_changed_histogram_is_refused_or_printed_as_in_jansson(void **state)
{
    static const char document[] = "{\"histogram\":[[0,1],[10,25],[999999999999999999,3]],\"n\":1}";
    static const char bytes[] = "\"\\{}[],: 019.-ex\xff";

    (void)state;
    for (size_t at = 0; at < sizeof(document) - 1; at++)
        for (size_t i = 0; i < 2 * sizeof(bytes); i++) {
            bool inserts = i % 2;
            char changed[sizeof(document) + 1], *exact;
            json_t *value, *expected;

            snprintf(changed, sizeof(changed), "%.*s%c%s", (int)at, document, bytes[i / 2],
                     document + at + !inserts);
            /* Its own block, so that ASan sees a read past its end. */
            exact = strdup(changed);
            value = reader_parse(exact, reader_histograms);
            expected = json_loads(exact, 0, NULL);
            if (!value != !expected)
                fail_msg("they differ on %s", exact);
            if (value)
                assert_prints_as(value, expected);
            free(exact);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_prints_as_in_jansson),
        cmocka_unit_test(reals_print_as_in_jansson),
        cmocka_unit_test(values_may_be_longer_than_the_buffer),
        cmocka_unit_test(a_changed_histogram_is_refused_or_printed_as_in_jansson),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
