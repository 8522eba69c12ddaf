#include "unit.h"

#include "lib/ghc_versions.h"

static void a_version_takes_the_last_row_that_is_not_newer(void **state)
{
    static const char *const cases[][2] = {
        {"", "8.10"},     {"8.6.5", "8.10"},  {"9.2.8", "8.10"},         {"9.4", "9.4"},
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_takes_the_last_row_that_is_not_newer),
        cmocka_unit_test(the_rows_are_in_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
