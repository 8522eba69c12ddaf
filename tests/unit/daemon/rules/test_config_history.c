#include "config_text.h"

static const char *with_size(const char *size)
{
    static char text[64];

    snprintf(text, sizeof(text), "[daemon]\nhistory-size = %s\n", size);
    return text;
}

static void sizes_are_in_powers_of_1024(void **state)
{
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {{"1M", 1 << 20},    {"2048K", 2 << 20},   {"1.5G", 3 << 29},  {"64 MiB", 64 << 20},
                 {"64MB", 64 << 20}, {"2000000", 2000000}, {"1T", 1ULL << 40}, {"off", 0},
                 {"0", 0},           {"256m", 256 << 20}};

    (void)state;
    load("");
    assert_false(config.has_history_bytes);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        load(with_size(cases[i].text));
        assert_true(config.has_history_bytes);
        assert_int_equal(config.history_bytes, cases[i].bytes);
    }
}

static void other_sizes_are_refused(void **state)
{
    static const char *const texts[] = {"64", "1023K", "2T", "M", "-5M", "1e9", "nan", "5X", "5Mx"};

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        assert_refused(with_size(texts[i]), "expected a size from 1M to 1T");
    assert_refused("[daemon]\nhistory-size = 1M\nhistory-size = 2M\n", "already set");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_in_powers_of_1024),
        cmocka_unit_test(other_sizes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
