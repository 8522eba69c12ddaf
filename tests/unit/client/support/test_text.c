#include <stdlib.h>

#include "unit.h"

#include "support/text.h"

static void assert_owned(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void only_what_prints_is_left_as_it_is(void **state)
{
    (void)state;
    assert_owned(text_escape("a\tb\r\n\x1b[0m\x7f"), "a\\tb\\r\\n\\x1b[0m\\x7f");
    assert_owned(text_escape("\xc2\x9b \xe2\x80\x8f \U000E0041"), "\\u009b \\u200f \\U000e0041");
    assert_owned(text_escape("\xff\xc0\xaf\xe6\xbc"), "\\xff\\xc0\\xaf\\xe6\\xbc");
    assert_owned(text_escape("caf\u00e9 \u6f22"), "caf\u00e9 \u6f22");
}

static void a_cut_keeps_both_ends_and_whole_characters(void **state)
{
    (void)state;
    assert_int_equal(text_width("e\u0301\u6f22"), 3);
    assert_owned(text_fit("GET /users", 10), "GET /users");
    assert_owned(text_fit("GET /api/v1/users", 12), "GET /...sers");
    assert_owned(text_fit("\u4e00\u4e8c\u4e09\u56db\u4e94\u516d", 9), "\u4e00...\u516d");
    assert_owned(text_fit("abcdef", 3), "abc");
}

static void paragraphs_wrap_at_blanks_or_else_anywhere(void **state)
{
    char *text = NULL, expected[400];
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    text_paragraph(out, "- ", "%090d %0100d end", 0, 0);
    fclose(out);
    snprintf(expected, sizeof(expected), "- %090d\n  %098d\n  00 end\n", 0, 0);
    assert_owned(text, expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_prints_is_left_as_it_is),
        cmocka_unit_test(a_cut_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(paragraphs_wrap_at_blanks_or_else_anywhere),
    };

    text_setup();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
