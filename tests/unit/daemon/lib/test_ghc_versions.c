#include "unit.h"

#include <string.h>

#include "lib/ghc_versions.h"

static void a_version_takes_the_last_row_that_is_not_newer(void **state)
{
    static const char *const cases[][2] = {
        {"", "8.10"},     {"8.6.5", "8.10"},  {"9.2.8", "9.2"},          {"9.4", "9.4"},
        {"9.8.4", "9.8"}, {"9.10.2", "9.10"}, {"9.11.20240501", "9.10"}, {"9.12.1", "9.12"}};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        assert_string_equal(ghc_version_find(cases[i][0])->name, cases[i][1]);
    assert_ptr_equal(ghc_version_find("100.2"), &ghc_versions[ghc_version_count - 1]);
}

static void the_rows_are_in_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < ghc_version_count; i++)
        assert_ptr_equal(ghc_version_find(ghc_versions[i].name), &ghc_versions[i]);
}

static void only_the_series_that_tests_run_are_beyond_doubt(void **state)
{
    static const char *const tested[] = {"8.10.7", "9.0.2",  "9.2.1", "9.6.6",
                                         "9.8.4",  "9.10.3", "9.12.2"};
    static const char *const unknown[] = {"",       "8.8.4",   "9.1.20210101", "9.13.20250101",
                                          "9.16.1", "9.120.1", "10.0.1"};

    (void)state;
    for (size_t i = 0; i < sizeof(tested) / sizeof(*tested); i++)
        assert_null(ghc_version_doubt(tested[i]));
    for (size_t i = 0; i < sizeof(unknown) / sizeof(*unknown); i++)
        assert_non_null(strstr(ghc_version_doubt(unknown[i]), "unknown"));
    assert_non_null(strstr(ghc_version_doubt("9.4.8"), "its source"));
    assert_non_null(strstr(ghc_version_doubt("9.14.1"), "its source"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_takes_the_last_row_that_is_not_newer),
        cmocka_unit_test(only_the_series_that_tests_run_are_beyond_doubt),
        cmocka_unit_test(the_rows_are_in_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
