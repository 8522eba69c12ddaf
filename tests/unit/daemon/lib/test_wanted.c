#include "unit.h"

#include <errno.h>
#include <stdio.h>

#include "lib/memory.h"
#include "lib/wanted.h"

static struct failure failure;

static void a_library_is_told_from_a_namespace(void **state)
{
    static const char *const cases[][3] = {
        {"parse", "", "parse"},
        {"libc:malloc", "libc", "malloc"},
        {"shop::add", "", "shop::add"},
        {"app:shop::add(int)", "app", "shop::add(int)"},
        {"name[abi:cxx11]()", "", "name[abi:cxx11]()"},
        {"/opt/lib[ab].so:*", "/opt/lib[ab].so", "*"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct wanted wanted = {0};
        struct wanted_item item;

        assert_int_equal(wanted_add(&wanted, WANTED_FUNCTION, cases[i][0], &failure), 0);
        wanted_get(&wanted, 0, &item);
        assert_string_equal(item.library, cases[i][1]);
        assert_string_equal(item.symbol, cases[i][2]);
    }
}

static void a_library_needs_no_version(void **state)
{
    struct wanted_item item = {.library = "libc"};

    (void)state;
    assert_true(wanted_in_file(&item, "/lib/libc.so.6"));
    assert_true(wanted_in_file(&item, "/lib/libc.so.6 (deleted)"));
    assert_true(wanted_in_file(&item, "/lib/libc-2.31.so"));
    assert_false(wanted_in_file(&item, "/lib/libcrypto.so.3"));
    assert_false(wanted_in_file(&item, "/libc/app"));
    assert_true(wanted_in_file(&(struct wanted_item){.library = "/libc/*"}, "/libc/app"));
}

static void pairs_get_tags_of_their_own(void **state)
{
    static const char *const cases[][2] = {
        {"postgresql:query__start,postgresql:query__done", "postgresql:query"},
        {"postgresql:query__plan__start, postgresql:query__plan__done", "postgresql:query__plan"},
        {"my_app:begin,my_app:bye", "my_app:begin"},
        {"a:gc_start,a:gc_mark", "a:gc_start,a:gc_mark"},
        {"a:gc_mark,a:gc_end", "a:gc_mark,a:gc_end"},
    };
    struct wanted wanted = {0};
    char tag[2 * WANTED_NAME_MAX];

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(wanted_add(&wanted, WANTED_PAIR, cases[i][0], &failure), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        wanted_pair_tag(&wanted, i, tag);
        assert_string_equal(tag, cases[i][1]);
    }
}

static void bad_pairs_are_refused(void **state)
{
    static const char *const cases[] = {"a",      "a:b",         "a:b,",   "a:b,c",
                                        ":b,a:c", "a:b,a:c,a:d", "a:b,a:b"};
    struct wanted wanted = {0};

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(wanted_add(&wanted, WANTED_PAIR, cases[i], &failure), -EINVAL);
    assert_int_equal(wanted.count, 0);
}

static void order_and_repeats_do_not_count(void **state)
{
    struct wanted up = {0}, down = {0};
    char name[8];

    (void)state;
    for (int i = 0; i < 2 * WANTED_ITEMS_MAX; i++) {
        snprintf(name, sizeof(name), "f%d", i / 2);
        assert_int_equal(wanted_add(&up, WANTED_FUNCTION, name, &failure), 0);
        assert_int_equal(wanted_add(&up, WANTED_FUNCTION, "", &failure), 0);
    }
    for (int i = WANTED_ITEMS_MAX; i--;) {
        assert_false(wanted_same(&up, &down) || wanted_same(&down, &up));
        snprintf(name, sizeof(name), "f%d", i);
        assert_int_equal(wanted_add(&down, WANTED_FUNCTION, name, &failure), 0);
    }
    assert_true(wanted_same(&up, &down));
    assert_int_equal(wanted_add(&up, WANTED_FUNCTION, "more", &failure), -E2BIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_is_told_from_a_namespace),
        cmocka_unit_test(a_library_needs_no_version),
        cmocka_unit_test(pairs_get_tags_of_their_own),
        cmocka_unit_test(bad_pairs_are_refused),
        cmocka_unit_test(order_and_repeats_do_not_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
