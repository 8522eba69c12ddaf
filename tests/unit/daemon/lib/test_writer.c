#include "unit.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "lib/writer.h"

static json_t *parse(struct writer *writer)
{
    json_t *value = json_loadb(writer->text, writer->bytes, 0, NULL);

    free(writer->text);
    assert_non_null(value);
    return value;
}

static void values_read_back(void **state)
{
    struct writer out = {0};
    json_t *value,
        *expected = json_pack("{s:[I,f,f,b,n,{}],s:s}", "list", (json_int_t)INT64_MAX, 0.25, 3.0, 1,
                              "te\"xt", "a\n\\\xc3\xa9\\xff\\xed\\xa0\\x80");

    (void)state;
    write_open(&out, NULL, '{');
    write_open(&out, "list", '[');
    write_count(&out, NULL, UINT64_MAX);
    write_real(&out, NULL, 0.25);
    write_real(&out, NULL, 3);
    write_bool(&out, NULL, true);
    write_optional_text(&out, NULL, "");
    write_open(&out, NULL, '{');
    write_close(&out, '}');
    write_close(&out, ']');
    write_text(&out, "te\"xt", "a\n\\\xc3\xa9\xff\xed\xa0\x80");
    write_close(&out, '}');
    value = parse(&out);
    assert_true(json_equal(value, expected));
    json_decref(value);
    json_decref(expected);
}

static void buckets_are_arrays_of_two_counts(void **state)
{
    struct writer out = {0};

    (void)state;
    write_buckets(&out, NULL, (struct histogram_bucket[]){{0, 10}, {UINT64_MAX, UINT64_MAX}}, 2);
    write_raw(&out, "", 1);
    assert_string_equal(out.text, "[[0,10],[9223372036854775807,9223372036854775807]]");
    free(out.text);
}

static void reals_keep_twelve_digits(void **state)
{
    uint64_t seed = 4;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        double real = ldexp((double)unit_random(&seed), -(int)(unit_random(&seed) % 100));
        struct writer out = {0};
        json_t *value;

        /* Just below a whole number, rounding carries. */
        if (round % 2)
            real = nextafter(ceil(real), 0);
        write_open(&out, NULL, '[');
        write_real(&out, NULL, real);
        write_close(&out, ']');
        value = parse(&out);
        assert_true(fabs(json_number_value(json_array_get(value, 0)) - real) <= real * 6e-12);
        assert_true(json_number_value(json_array_get(value, 0)) == writer_rounded(real));
        json_decref(value);
    }
}

static void any_bytes_make_valid_json_and_utf8_is_unchanged(void **state)
{
    uint64_t seed = 9;

    (void)state;
    for (int round = 0; round < 50000; round++) {
        struct writer out = {0};
        char text[6] = "";
        json_t *value, *valid;

        for (size_t i = 0; i < sizeof(text) - 1; i++)
            text[i] = (char)(unit_random(&seed) | (round % 2 ? 0x80 : 0));
        write_open(&out, NULL, '[');
        write_text(&out, NULL, text);
        write_close(&out, ']');
        value = parse(&out);
        valid = json_string(text);
        assert_true(!valid || json_equal(valid, json_array_get(value, 0)));
        json_decref(valid);
        json_decref(value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_read_back),
        cmocka_unit_test(buckets_are_arrays_of_two_counts),
        cmocka_unit_test(reals_keep_twelve_digits),
        cmocka_unit_test(any_bytes_make_valid_json_and_utf8_is_unchanged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
