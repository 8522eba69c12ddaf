#include "unit.h"

#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "runtime/native/choice.h"

/* The tags that `pattern` chooses among functions with those symbols, each followed by a bar. */
static const char *chosen(const char *pattern, const char *const *symbols, size_t count)
{
    static char tags[2 * NAME_BYTES_MAX];
    struct name items[16];
    struct wanted wanted = {0};
    struct failure failure;
    struct choice choice;

    for (size_t i = 0; i < count; i++)
        items[i] = (struct name){16 * i, 16, symbols[i], STT_FUNC};
    assert_int_equal(wanted_add(&wanted, WANTED_FUNCTION, pattern, &failure), 0);
    choice_make(&(struct names){.items = items, .count = count},
                &(struct question){.wanted = &wanted, .items = 1}, CHOICE_CPU_S * NS_PER_S,
                &choice);
    assert_int_equal(choice.demangle_error, 0);
    tags[0] = '\0';
    for (size_t i = 0; i < choice.count; i++)
        snprintf(tags + strlen(tags), sizeof(tags) - strlen(tags), "%s|", choice.functions[i].tag);
    choice_clear(&choice);
    return tags;
}

static void copies_count_as_their_function_and_pieces_do_not(void **state)
{
    static const char *const symbols[] = {
        "f",        "f.cold",        "f.isra.0", "f.constprop.2.isra.0",
        "f.part.0", "f.part.0.cold", "fg",       "f.g"};

    (void)state;
    assert_string_equal(chosen("f", symbols, ARRAY_LENGTH(symbols)), "f|f|f|f.part|");
    assert_string_equal(chosen("f.isra.0", symbols, ARRAY_LENGTH(symbols)), "f|");
}

static void names_match_in_every_form(void **state)
{
    static const char *const symbols[] = {"_ZN1a1fEi",
                                          "_ZN1a1fEPKc.isra.0",
                                          "_ZN1a1fEi.cold",
                                          "_ZN1aixEi",
                                          "_ZN4shop5price17h0123456789abcdefE.llvm.77",
                                          "_RNvCs1_4shop3pay"};

    (void)state;
    assert_string_equal(chosen("a::f", symbols, 6), "a::f(int)|a::f(char const*)|");
    assert_string_equal(chosen("a::f(int)", symbols, 6), "a::f(int)|");
    assert_string_equal(chosen("_ZN1a1fEi", symbols, 6), "a::f(int)|");
    assert_string_equal(chosen("a::operator[]", symbols, 6), "a::operator[](int)|");
    assert_string_equal(chosen("shop::*", symbols, 6), "shop::price|shop::pay|");
}

/* Each parameter is a template of the one before, twice. */
static void a_name_of_enormous_length_spoils_no_other(void **state)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    char bomb[1024] = "_Z1f1aIiiE";

    (void)state;
    for (const char *digit = digits; *digit; digit++)
        snprintf(bomb + strlen(bomb), sizeof(bomb) - strlen(bomb), "S_IS%c_S%c_E", *digit, *digit);
    assert_string_equal(chosen("[fg]", (const char *const[]){bomb, "_Z", "_Z1gv"}, 3), "f|g()|");
}

static void the_destructor_that_deletes_has_a_tag_of_its_own(void **state)
{
    static const char *const symbols[] = {"_ZN1BD2Ev", "_ZN1BD0Ev", "_ZN1B3aD0Ev"};

    (void)state;
    assert_string_equal(chosen("B::*", symbols, 3), "B::~B()|B::~B().delete|B::aD0()|");
}

/* The first is long as a symbol, and the second only once it is demangled. */
static void a_long_name_is_matched_by_its_start(void **state)
{
    static const char *const arguments[] = {"Li1000E", "y"};

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(arguments); i++) {
        char symbol[NAME_BYTES_MAX] = "_ZN2ns1fI", *end = strchr(symbol, '\0');

        for (int count = 0; count < 300; count++)
            end = stpcpy(end, arguments[i]);
        memcpy(end, "EEvv", sizeof("EEvv"));

        const char *tags = chosen("ns::f<*", (const char *const[]){symbol}, 1);

        assert_memory_equal(tags, "ns::f<", 6);
        assert_non_null(strstr(tags, i ? "...|" : "1000>()|"));
    }
}

static void matching_gives_up_when_its_time_is_spent(void **state)
{
    char text[NAME_BYTES_MAX] = "";
    struct wanted wanted = {0};
    struct failure failure;
    struct name items[16];
    struct choice choice;

    (void)state;
    memset(text, 'a', sizeof(text) - 1);
    for (size_t i = 0; i < ARRAY_LENGTH(items); i++)
        items[i] = (struct name){16 * i, 16, text, STT_FUNC};
    wanted_add(&wanted, WANTED_FUNCTION, "*a", &failure);
    choice_make(&(struct names){.items = items, .count = ARRAY_LENGTH(items)},
                &(struct question){.wanted = &wanted, .items = 1}, 0, &choice);
    assert_true(choice.gave_up);
    assert_int_equal(choice.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_count_as_their_function_and_pieces_do_not),
        cmocka_unit_test(names_match_in_every_form),
        cmocka_unit_test(a_name_of_enormous_length_spoils_no_other),
        cmocka_unit_test(the_destructor_that_deletes_has_a_tag_of_its_own),
        cmocka_unit_test(a_long_name_is_matched_by_its_start),
        cmocka_unit_test(matching_gives_up_when_its_time_is_spent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
