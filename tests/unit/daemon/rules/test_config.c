#include "config_text.h"

static const struct spellings *const spellings = &config.settings.spellings;
static const struct event_list *const events = &config.settings.events;

static void every_way_of_saving_reads_the_same(void **state)
{
    static const char *const texts[] = {
        "[daemon]\nevents = cs,r1\n[markers]\nstart = \"go \"\nend = done:\n",
        "[daemon]\r\nevents = cs,r1\r\n[markers]\r\nstart = \"go \"\r\nend = done:",
        "[daemon]\revents = cs,r1\r[markers]\rstart = \"go \"\rend = done:\r",
        "\xef\xbb\xbf[DAEMON]\nEvents='cs,r1'\n[ Markers ]\nSTART='go '\nEnd: done:\n",
        ("  [daemon] # it's\n\tevents = cs,r1 ; c\n[markers]\n start = \"go \" # \"\n"
         "  end = done: \n"),
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        load(texts[i]);
        assert_int_equal(events->count, 2);
        assert_string_equal(events->events[1].name, "r1");
        assert_int_equal(spellings->start_prefixes.count, 1);
        assert_string_equal(spellings->start_prefixes.text[0], "go ");
        assert_int_equal(spellings->end_prefixes.count, 1);
        assert_string_equal(spellings->end_prefixes.text[0], "done:");
    }
}

static void prefixes_keep_their_bytes(void **state)
{
    (void)state;
    load(
        "[markers]\nstart = \" # ; \"\nstart = a#b\nstart = it's # c\nstart = '\"'\nstart = a#b\n");
    assert_int_equal(spellings->start_prefixes.count, 4);
    assert_string_equal(spellings->start_prefixes.text[0], " # ; ");
    assert_string_equal(spellings->start_prefixes.text[1], "a#b");
    assert_string_equal(spellings->start_prefixes.text[2], "it's");
    assert_string_equal(spellings->start_prefixes.text[3], "\"");
}

static void long_lines_are_whole_or_refused(void **state)
{
    (void)state;
    assert_refused(padded("# ", 15000, "\n[daemon]\nevents = a\n"), ":3: unknown event");
    load(padded("[markers]\nend = ", PREFIX_MAX - 1, ""));
    assert_refused(padded("[markers]\nend = ", PREFIX_MAX, ""), ":2: the prefix is longer");
    assert_refused(padded("[daemon]\nevents = ", 15000, ""), ":2: the line is longer");
}

static void mistakes_name_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"\n[deamon]\n", ":2: unknown section [deamon]; the sections are daemon, markers"},
        {"[markers]\nstop = x\n", ":2: unknown key \"stop\" in [markers], which takes start, end"},
        {"events = a\n", ":1: \"events\" comes before any section"},
        {"[daemon\n", ":1: the section heading lacks its ]"},
        {"[daemon] events = a\n", ":1: text follows the section heading"},
        {"[daemon]\nevents = cs,\n  b\n", ":3: expected KEY = VALUE"},
        {"[daemon]\nevents = cs\nevents = cs\n", ":3: events is already set at "},
        {"[markers]\nstart = #go\n", ":2: start has no value"},
        {"[markers]\nstart = \" \"\n", ":2: start has no value"},
        {"[markers]\nstart = \"go\n", ":2: the value lacks its closing \""},
        {"[markers]\nstart = \"a\", \"b\"\n", ":2: text follows the closing \""},
        {"[markers]\nstart = \u201cgo \u201d\n", ":2: the value is in typographic quotes"},
        {"[markers]\nstart =\u00a0go\n", ":2: the line holds a no-break space"},
        {"[markers]\nstart = \033[1m\n", ":2: the line holds a control character"},
        {"[markers]\nstart = a\nend = a\n", ":3: \"a\" cannot both start and end"},
        {"[markers]\nend=1\nend=2\nend=3\nend=4\nend=5\nend=6\nend=7\nend=8\nend=9", ":10: more"},
    };

    (void)state;
    load("[daemon]\nevents = r1\n");
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    assert_int_equal(load_bytes("\xff\xfe[\0d\0", 6), -EINVAL);
    assert_non_null(strstr(failure.message, "save the file as UTF-8"));
    assert_string_equal(events->events[0].name, "r1");
}

static void a_named_file_must_exist(void **state)
{
    (void)state;
    assert_int_equal(
        config_load(&config, &(struct config_source){.path = "/nonexistent"}, &failure), -ENOENT);
    assert_int_equal(config_load(&config, &(struct config_source){.path = "/"}, &failure), -EISDIR);
}

static void any_text_is_read_or_refused(void **state)
{
    static const char *const pieces[] = {"[markers]\n", "start", "end", "=",   ":",  "\"",
                                         "'",           " ",     "#",   ";",   "\r", "\n",
                                         "[",           "]",     "x",   "\xef"};
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        char text[256] = "[markers]\nstart";
        size_t length = strlen(text);

        for (size_t count = unit_random(&seed) % 12; count > 0; count--)
            length += snprintf(text + length, sizeof(text) - length, "%s",
                               pieces[unit_random(&seed) % ARRAY_LENGTH(pieces)]);
        if (load_bytes(text, length) == 0)
            assert_true(spellings->start_prefixes.count > 0 &&
                        spellings->start_prefixes.text[0][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_reads_the_same),
        cmocka_unit_test(prefixes_keep_their_bytes),
        cmocka_unit_test(long_lines_are_whole_or_refused),
        cmocka_unit_test(mistakes_name_line_and_cause),
        cmocka_unit_test(a_named_file_must_exist),
        cmocka_unit_test(any_text_is_read_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
