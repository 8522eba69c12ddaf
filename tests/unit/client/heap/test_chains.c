#include "unit.h"

#include <string.h>

#include "heap/chains.h"

/* Each letter is a kind, and the first is the root. A step of several is in braces. */
static void check_folding(const char *letters, const char *expected)
{
    struct chains *chains = chains_new();
    struct heap_holders holders = {0};
    char text[256] = "", *end = text;
    uint32_t chain = 0;

    for (const char *at = letters; *at; at++) {
        uint32_t kind = chains_kind(chains, HOLDER_OBJECT, (char[]){*at, '\0'});

        chain = at == letters ? chains_root(chains, kind) : chains_extend(chains, chain, kind);
    }
    chains_count(chains, chain, 8);
    chains_hand_over(chains, "?", 1, &holders);
    for (size_t i = 0; i < holders.chains->step_count; i++) {
        const struct holder_step *step = &holders.chains->steps[i];

        end = stpcpy(end, step->kind_count > 1 ? "{" : "");
        for (size_t j = 0; j < step->kind_count; j++)
            end = stpcpy(end, step->kinds[j].name ? step->kinds[j].name : "_");
        end = stpcpy(end, step->kind_count > 1 ? "}" : step->repeats ? "+" : "");
    }
    assert_string_equal(text, expected);
    region_free(&holders.region);
    chains_free(chains);
}

static void test_spines_and_circles_are_folded(void **state)
{
    (void)state;
    check_folding("Raaaab", "Ra+b");
    check_folding("Rababababc", "R{ab}c");
    check_folding("Rxabcabcabcd", "Rx{abc}d");
}

static void test_a_kind_that_only_comes_again_keeps_its_place(void **state)
{
    (void)state;
    check_folding("Rlrlx", "Rlrlx");
    check_folding("Rvmsvlx", "Rvmsvlx");
}

static void test_what_is_left_out_is_marked(void **state)
{
    (void)state;
    check_folding("Rabcdefghijklmnopqrstuvwxyz", "Rabcdefghi_xyz");
    check_folding("Rabcdefghiab", "R_b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spines_and_circles_are_folded),
        cmocka_unit_test(test_a_kind_that_only_comes_again_keeps_its_place),
        cmocka_unit_test(test_what_is_left_out_is_marked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
