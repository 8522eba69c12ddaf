#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "model/grammar.h"

#define PLAIN (-1)

static const struct spellings configured = {
    .start_prefixes = {2, {"BEGIN ", ">"}},
    .end_prefixes = {2, {"DONE ", ">>"}},
};

static void spellings(void **state)
{
    static const struct {
        const char *text;
        const char *tag;
        enum marker_role role;
        int instance;
    } cases[] = {
        {"START:a", "a", MARKER_START, PLAIN},
        {"END: \ta b \n", "a b", MARKER_END, PLAIN},
        {"START:7 a", "7 a", MARKER_START, PLAIN},
        {"START a", "a", MARKER_START, PLAIN},
        {"STOP a", "a", MARKER_END, PLAIN},
        {"END a", "a", MARKER_END, PLAIN},
        {"START 7 a", "a", MARKER_START, 7},
        {"STOP 0  a b", "a b", MARKER_END, 0},
        {"END 12 3", "3", MARKER_END, 12},
        {"START 7", "7", MARKER_START, PLAIN},
        {"START 7a b", "7a b", MARKER_START, PLAIN},
        {"GHC:started: 1 Main", "1 Main", MARKER_START, PLAIN},
        {"GHC:finished: x", "x", MARKER_END, PLAIN},
        {"BEGIN 3 a", "a", MARKER_START, 3},
        {"DONE a", "a", MARKER_END, PLAIN},
        {">a", "a", MARKER_START, PLAIN},
        {">>a", "a", MARKER_END, PLAIN},
        {"STARTED", "STARTED", MARKER_POINT, PLAIN},
        {"start:a", "start:a", MARKER_POINT, PLAIN},
        {"START: ", "START: ", MARKER_POINT, PLAIN},
        {"", "", MARKER_POINT, PLAIN},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct marker marker;

        grammar_parse(&configured, cases[i].text, strlen(cases[i].text), &marker);
        assert_int_equal(marker.role, cases[i].role);
        assert_int_equal(marker.tag_bytes, strlen(cases[i].tag));
        assert_memory_equal(marker.tag, cases[i].tag, marker.tag_bytes);
        assert_int_equal(marker.numbered ? (int)marker.instance : PLAIN, cases[i].instance);
    }
}

static void a_tag_lies_within_any_text(void **state)
{
    static const char *const pieces[] = {"START", "END", "STOP", ":", " ", "7", "a", ">", "\xff"};
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char joined[64], *text;
        struct marker marker;
        size_t bytes = 0;

        for (uint64_t left = unit_random(&seed) % 7; left; left--) {
            const char *piece = pieces[unit_random(&seed) % (sizeof(pieces) / sizeof(*pieces))];

            bytes = stpcpy(joined + bytes, piece) - joined;
        }
        /* Without a NUL, so that the sanitizer sees any read past the end. */
        text = malloc(bytes + !bytes);
        memcpy(text, joined, bytes);
        grammar_parse(&configured, text, bytes, &marker);
        assert_true(marker.tag >= text && marker.tag + marker.tag_bytes <= text + bytes);
        assert_true(marker.role == MARKER_POINT || (marker.tag_bytes && marker.tag[0] != ' '));
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings),
        cmocka_unit_test(a_tag_lies_within_any_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
