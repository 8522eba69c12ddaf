#include "client/sample.h"

#include "support/reader.h"

static const char document[] =
    " {\"a\": [0, 12, -3, 1.5, 1e+09, 9223372036854775807, true, false, null, [], {}],"
    "\"\\u00e9\\\"\":{\"b\":\"x\\\\\",\"\":\"\xc3\xa9]\",\"c\":[[10,2],[0.25,4]]},\"d\":7}\n";

static void assert_reads_as_jansson(const char *text)
{
    json_t *expected = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    json_t *actual = reader_parse(text, NULL);

    if (expected ? !json_equal(actual, expected) : actual != NULL)
        fail_msg("they differ on %s", text);
    json_decref(expected);
    json_decref(actual);
}

static void every_change_of_one_byte_reads_as_in_jansson(void **state)
{
    static const char bytes[] = "\"\\{}[],: 01.-ex\n\x01\xff";
    static const struct unwanted unwanted[] = {
        {.name = "a"}, {.name = "c", .fate = UNWANTED_AS_TEXT}, {0}};

    (void)state;
    assert_reads_as_jansson(document);
    for (size_t at = 0; at < sizeof(document) - 1; at++)
        for (size_t i = 0; i < sizeof(bytes); i++) {
            char *changed = strdup(document), *exact;

            changed[at] = bytes[i];
            /* Its own block, so that ASan sees a read past its end. */
            exact = strdup(changed);
            assert_reads_as_jansson(exact);
            json_decref(reader_parse(exact, unwanted));
            free(exact);
            free(changed);
        }
    assert_reads_as_jansson("[9223372036854775808]");
}

static void decimals_read_as_in_jansson(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        int whole = 1 + round % 18, size = whole + 2 + round / 18 % 18;
        char text[40] = "";

        for (int i = 0; i < size; i++)
            text[i] = (char)(i == whole ? '.' : '0' + unit_random(&seed) % 10);
        assert_reads_as_jansson(text);
    }
}

static void unwanted_members_are_dropped_or_kept_as_text(void **state)
{
    static const struct unwanted unwanted[] = {
        {.name = "max", .except_in = "wall"}, {.name = "raw", .fate = UNWANTED_AS_TEXT}, {0}};
    json_t *value = reader_parse("{\"max\":{\"a\":[\"}\\\"\",1]},\"cpu\":{\"maxi\":1,\"ma\":2,"
                                 "\"max\":3},\"wall\":{\"max\":4},\"raw\":[[1,2],[3,4]]}",
                                 unwanted);

    (void)state;
    assert_json(value, "{'cpu': {'maxi': 1, 'ma': 2}, 'wall': {'max': 4}, 'raw': '[[1,2],[3,4]]'}");
    json_decref(value);
}

static void nesting_is_limited(void **state)
{
    char text[2 * READER_MAX_DEPTH + 3] = "";

    (void)state;
    memset(text, '[', READER_MAX_DEPTH + 1);
    memset(text + READER_MAX_DEPTH + 1, ']', READER_MAX_DEPTH + 1);
    assert_null(reader_parse(text, NULL));
    text[2 * READER_MAX_DEPTH + 1] = '\0';
    assert_reads_as_jansson(text + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_change_of_one_byte_reads_as_in_jansson),
        cmocka_unit_test(decimals_read_as_in_jansson),
        cmocka_unit_test(unwanted_members_are_dropped_or_kept_as_text),
        cmocka_unit_test(nesting_is_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
